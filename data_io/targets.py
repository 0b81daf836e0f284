"""The columns that a search can take as its target."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .classes import DISAGREEMENT, MOST_CLASSES, as_classes, class_key
from .errors import InputError, listing
from .versions import Version, value_column

LABEL_NAMES = frozenset({"label", "labels", "class", "target", "diagnosis", "category"})
_MOST_NUMBERED_CLASSES = 10
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")


@dataclass(frozen=True)
class Target:
    column: str
    classes: tuple[str, ...] | None = None
    """Where the user selected and ordered them."""


def resolve_target(version: Version, name: str | None, classes: Sequence[str] | None) -> Target:
    rules = version.rules
    if not rules.columns:
        raise InputError(
            f"{version.folder} has no labels. Add them with `histotune update {version.folder} --labels TABLE`."
        )
    column = rules.column_named(name) if name else rules.target
    if column is None:
        nearest = difflib.get_close_matches(name or "", rules.columns, n=1)
        fault = f"has no column {name!r}" if name else "has no default target"
        raise InputError(
            f"{version.folder} {fault}. Name one with --target: {listing(nearest or possible_targets(version), 20)}."
        )
    chosen = classes or rules.classes.get(column)
    return Target(column, tuple(chosen) if chosen else None)


def possible_targets(version: Version) -> list[str]:
    """The default target, and the columns that have a few different values."""

    def is_possible(column: str) -> bool:
        values = _distinct(version, column)
        return 2 <= len(values) <= MOST_CLASSES and not _is_measurement(values)

    return [column for column in version.rules.columns if column == version.rules.target or is_possible(column)]


def target_labels(version: Version, target: Target) -> tuple[list[str | None], list[str]]:
    """The class of every row that was ever stored, and the classes in order."""
    rules, column = version.rules, target.column
    if column == rules.target and list(target.classes or ()) == rules.classes.get(column, []):
        return version.column("label"), version.description["classes"]
    present = set(version.rows)
    values = [value if row in present else None for row, value in enumerate(version.column(value_column(column)))]
    if problems := [
        f"{item} has more than one {column}: {listing(value.split(DISAGREEMENT))}. Correct the table, and give it "
        "to `histotune update --labels`."
        for item, value in zip(version.column("id"), values, strict=True)
        if value and DISAGREEMENT in value
    ]:
        raise InputError(*problems)
    if not target.classes and _is_measurement(distinct := _distinct(version, column)):
        raise InputError(
            f"--target {column} holds {len(distinct):,} different numbers, so it is a measurement and not a set of "
            "classes. Add a column that groups them with `histotune update --labels`, or list them with --classes."
        )
    return as_classes(column, values, target.classes, "--target")


def _distinct(version: Version, column: str) -> set[str]:
    values = version.column(value_column(column))
    return {class_key(value) for value in {values[row] for row in version.rows} if value and DISAGREEMENT not in value}


def _is_measurement(values: set[str]) -> bool:
    return len(values) > _MOST_NUMBERED_CLASSES and all(map(_NUMBER.fullmatch, values))
