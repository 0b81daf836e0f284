"""The one error that means "the input is wrong" rather than "histotune is wrong"."""


class InputError(Exception):
    """A user's mistake. Each problem gives the file, the value, the rule and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n".join([f"{len(self.problems)} problems:", *(f"- {problem}" for problem in self.problems)])
