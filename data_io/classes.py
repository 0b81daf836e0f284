"""A column's values as classes: which spellings are one class, and in what order the classes come."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from .errors import InputError, listing
from .ids import clean_text, natural_order, whole_number

MOST_CLASSES = 20
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
DISAGREEMENT = "\x1f"
"""Separates an item's values where its rows disagree. That matters only once the column is a target."""


@lru_cache(maxsize=4096)
def class_key(label: str) -> str:
    """Labels with one key are one class."""
    text = whole_number(unicodedata.normalize("NFKC", label).strip().rstrip(".")).casefold()
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def is_respelling(first: str | None, second: str | None) -> bool:
    """Whether two cells say the same, as they do after a spreadsheet has saved one."""
    return first == second or bool(first and second and class_key(first) == class_key(second))


def as_names(names: str | Sequence[str]) -> list[str]:
    """A list as it is typed after an option: with commas between, and quotation marks around a name that has one."""
    return next(csv.reader([names], skipinitialspace=True)) if isinstance(names, str) else list(map(str, names))


def one_value(values: Iterable[str | None]) -> str | None:
    """What several rows say together."""
    given = sorted((value for value in values if value is not None), reverse=True)
    return DISAGREEMENT.join(sorted({class_key(value): whole_number(value) for value in given}.values())) or None


def spellings(values: Iterable[str | None]) -> dict[str | None, str]:
    """Each value's commonest spelling, with ties settled so that row order does not matter."""
    counts = Counter(value for value in values if value is not None)
    best: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        best.setdefault(class_key(value), whole_number(clean_text(value)))
    return {value: best[class_key(value)] for value in counts}


def as_classes(
    column: str, values: Sequence[str | None], wanted: Sequence[str] | None, option: str
) -> tuple[list[str | None], list[str]]:
    """Each value's class, or None if it has no wanted one, and the classes in order. `option` named the column."""
    spelt = spellings(values)
    order = sorted(set(spelt.values()), key=natural_order)
    if not order:
        raise InputError(f"Every label in the column {column!r} is empty or NA. Name another {option}.")
    if wanted:
        by_key = {class_key(name): name for name in order}
        if unknown := [name for name in wanted if class_key(name) not in by_key]:
            raise InputError(f"--classes: no item has the label {listing(unknown)}. There are {listing(order, 20)}.")
        order = list(dict.fromkeys(by_key[class_key(name)] for name in wanted))
    kept = set(order)
    labels = [spelt[value] if spelt.get(value) in kept else None for value in values]
    labelled = len(labels) - labels.count(None)
    if len(order) > max(MOST_CLASSES, labelled / 2):
        raise InputError(
            f"The {labelled:,} items have {len(order):,} different labels ({listing(order, 5)}), so these "
            f"are not classes. Name another {option}, or choose some with --classes."
        )
    return labels, order
