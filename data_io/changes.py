"""How a planned version differs from a stored one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .classes import DISAGREEMENT, is_respelling
from .cohort import Cohort
from .dataset import Dataset
from .errors import counted, item_noun, listing
from .stored_cohort import stored_waiting
from .versions import side_columns, value_column
from .writer import ItemRow

CHANGES_FILE = "changes.csv"
_MOST_SHOWN = 20
_WHOLE = ADDED, BROUGHT_BACK, REMOVED, REPLACED = "added", "brought back", "removed", "replaced"


@dataclass(frozen=True)
class Change:
    """`what` is `added`, `brought back`, `removed`, `replaced` or a column. Without an `id` it is a setting."""

    id: str | None
    what: str
    before: str | None = None
    after: str | None = None

    def __str__(self) -> str:
        before, after = (
            value.replace(DISAGREEMENT, " or ") if value else "nothing" for value in (self.before, self.after)
        )
        return f"{f'{self.id}: ' if self.id else ''}{self.what} was {before} and is now {after}"


def changes_from(dataset: Dataset, rows: Sequence[ItemRow], cohort: Cohort) -> list[Change]:
    return [*_of_settings(dataset, cohort), *_of_items(dataset, rows, cohort)]


def in_words(changes: Sequence[Change], dataset: Dataset) -> list[str]:
    """The counts, then the first few single changes."""
    noun = "bag" if dataset.provenance.get("bag_per_patient") else item_noun(dataset.kind)
    lines = [f"The {change}." for change in changes if not change.id]
    of_items = [change for change in changes if change.id]
    for what, number in Counter(change.what for change in of_items).items():
        if what in _WHOLE:
            names = listing((change.id for change in of_items if change.what == what), 3)
            lines.append(f"{what.capitalize()} {counted(number, noun)}: {names}.")
        else:
            lines.append(f"Changed {what} for {counted(number, noun)}.")
    cells = [change for change in of_items if change.what not in _WHOLE]
    # A corrected value deserves a look more than one that fills a gap.
    cells.sort(key=lambda change: change.before is None)
    return lines + [f"  {change}" for change in cells[:_MOST_SHOWN]]


def _of_settings(dataset: Dataset, cohort: Cohort) -> Iterator[Change]:
    before, after = dataset.rules, cohort.rules
    pairs = {
        "default target": (before.target, after.target),
        "list of columns": (", ".join(sorted(before.columns)), ", ".join(sorted(after.columns))),
        "list of classes": (", ".join(dataset.classes), ", ".join(cohort.classes)),
        "choice of classes": (_chosen(before.classes), _chosen(after.classes)),
        "list of test hospitals": (", ".join(before.test_sites), ", ".join(after.test_sites)),
        "knowledge of patients": tuple(
            "complete" if known else "incomplete"
            for known in (dataset.has_patients, cohort.provenance["patients_known"])
        ),
    }
    # Format 1 kept neither.
    if dataset.version == 1 and dataset.stored.first.get("began_in_format_1"):
        del pairs["choice of classes"]
    elif (waiting := stored_waiting(dataset.stored)) != cohort.waiting:
        sizes = [counted(len(rows), "row") for rows in (waiting, cohort.waiting)]
        yield Change(
            None,
            "part of the table that has no files",
            sizes[0],
            sizes[1] + " with other values" * (sizes[0] == sizes[1]),
        )
    yield from (Change(None, what, old, new) for what, (old, new) in pairs.items() if old != new)


def _chosen(classes: Mapping[str, list[str]]) -> str:
    return "; ".join(f"{', '.join(names)} of {column}" for column, names in classes.items())


def _of_items(dataset: Dataset, rows: Sequence[ItemRow], cohort: Cohort) -> Iterator[Change]:
    position, planned = {name: item for item, name in enumerate(dataset.ids)}, {row["id"] for row in rows}
    ever = set(dataset.stored.column("id"))
    yield from (
        Change(row["id"], BROUGHT_BACK if row["id"] in ever else ADDED) for row in rows if row["id"] not in position
    )
    yield from (Change(name, REMOVED) for name in dataset.ids if name not in planned)
    kept = [(position[row["id"]], row) for row in rows if row["id"] in position]
    contents, frames = dataset.content_hashes, dataset.column("coordinates")
    for item, row in kept:
        if contents[item] != row["content_hash"] or not same_frame(frames[item], row["coordinates"]):
            yield Change(row["id"], REPLACED)
    folds = max(dataset.stored.description["folds"], len(cohort.members[0].parts))
    columns = {value_column(name): name for name in cohort.rules.columns} | {
        "patient": "the patient",
        "site": "the hospital",
    }
    columns |= {name: f"the side in fold {number}" for number, name in enumerate(side_columns(folds))}
    for column, what in columns.items():
        values = dataset.column(column)
        yield from (
            Change(row["id"], what, values[item], row.get(column))
            for item, row in kept
            if not is_respelling(values[item], row.get(column))
        )


def same_frame(first: dict[str, Any] | None, second: dict[str, Any] | None) -> bool:
    """Whether two items' patches lie alike, wherever that is stored."""
    return first is second or (first and first | {"batch": None}) == (second and second | {"batch": None})
