"""The one error that means "the input is wrong" rather than "histotune is wrong"."""

from collections.abc import Iterable

MOST_PROBLEMS = 20
"""In an error's text. Its `problems` has them all."""


class InputError(Exception):
    """A user's mistake. Each problem gives the file, the value, the rule and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        lines = [f"{len(self.problems):,} problems:", *(f"- {problem}" for problem in self.problems[:MOST_PROBLEMS])]
        rest = len(self.problems) - MOST_PROBLEMS
        return "\n".join([*lines, f"and {rest:,} more."] if rest > 0 else lines)


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names for a message, and how many more there are."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or f'{noun}s'}"


def item_noun(kind: str) -> str:
    return "slide" if kind == "bags" else "image"
