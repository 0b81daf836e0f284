"""Making a dataset's next version from a planned cohort, without reading or writing what is already stored."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .changes import CHANGES_FILE, Change, changes_from, in_words, same_frame
from .cohort import Cohort, PlannedItem
from .csv_files import write_csv
from .dataset import Dataset
from .errors import InputError, listing
from .folders import sync
from .ids import patient_key
from .import_log import Skipped
from .importer import Importer
from .patient_bags import as_one, own_values
from .stored_cohort import NO_STAMP, stored_waiting
from .versions import file_of, latest_version
from .writer import (
    ArrayFiles,
    Item,
    ItemRow,
    cohort_row,
    content_row,
    coordinate_frame,
    describe_rows,
    require_items,
    write_left_out,
    write_waiting,
)

_LOCK_FILE = ".update.lock"
_DRAFT_FOLDER = ".update.partial"
_PLACE = ("added_in", "batch", "coordinates")
_CONTENT: tuple[str, ...] = ("id", "shape", "content_hash", "path", "stamp", "slides", *_PLACE)


@dataclass(frozen=True)
class Revision:
    dataset: Dataset
    """The latest version, which is the earlier one if nothing changed."""
    changes: list[Change]
    left_out: list[Skipped]
    """What this command was given and did not store, as far as it is news."""

    def in_words(self) -> list[str]:
        dataset = self.dataset
        if not self.changes:
            left_out = listing((f"{entry.id} ({entry.reason})" for entry in self.left_out), 3)
            nothing = f"Nothing has changed, so {dataset.path.name} stays at version {dataset.version}."
            return [f"Left out {left_out}.", nothing] if left_out else [nothing]
        return [
            *in_words(self.changes, dataset),
            f"This is version {dataset.version}. All of its changes are in {file_of(dataset.version, CHANGES_FILE)}.",
        ]


def revise(
    dataset: Dataset, cohort: Cohort, importer: Importer, provenance: Mapping[str, Any] | None = None
) -> Revision:
    """Store `cohort` as the next version, unless it is the present one. A kill leaves one or the other."""
    with _writing(dataset), _Draft(dataset) as draft:
        rows = planned_rows(dataset, cohort, importer, draft.append)
        left_out = sorted(set(importer.log.skipped) - set(dataset.skipped))
        if not (changes := changes_from(dataset, rows, cohort)):
            return Revision(dataset, [], left_out)
        number, log = dataset.version + 1, importer.log
        description = describe_rows(rows, cohort.classes, cohort.rules, log)
        description["provenance"] = dataset.provenance | dict(provenance or {}) | cohort.provenance
        if cohort.waiting != stored_waiting(dataset.stored):
            description["waiting"] = write_waiting(draft.folder, number, cohort.waiting)
        write_csv(draft.folder / file_of(number, CHANGES_FILE), map(vars, changes))
        draft.move_in()
        cells, description["rows"] = _changed_cells(dataset, _with_first_patients(dataset, rows))
        dataset.stored.write_next(description, cells)
        sync(dataset.path)
        write_left_out(dataset.path, log.skipped)
    return Revision(Dataset(dataset.path, number), changes, left_out)


def planned_rows(
    dataset: Dataset, cohort: Cohort, importer: Importer, place: Callable[[Item], ItemRow]
) -> list[ItemRow]:
    """The cohort's rows, by id. `place` gets each item whose content is not stored, and says where it now lies."""
    columns = [dataset.column(name) for name in _CONTENT]
    stored = {cells[0]: dict(zip(_CONTENT, cells, strict=True)) for cells in zip(*columns, strict=True)}
    by_files = {_files(row): row for row in stored.values()}
    groups: dict[str, list[PlannedItem]] = defaultdict(list)
    for member in cohort.members:
        groups[member.patient if importer.bag_per_patient else member.source.id].append(member)
    rows, unread = [], []
    for name, members in groups.items():
        row = by_files.get(tuple((member.source.id, member.source.stamp) for member in members))
        if row is None:
            unread += members
        elif importer.bag_per_patient:
            slides = row["slides"] and [
                one | {"values": values} for one, values in zip(row["slides"], own_values(members), strict=True)
            ]
            rows.append(row | {"id": name, "slides": slides} | cohort_row(as_one(members)))
        else:
            rows.append(row | {"path": members[0].source.path} | cohort_row(members[0]))
    if unread:
        importer.add_to(dataset, _owners(rows))
        with closing(importer.items(unread)) as items:
            for item in items:
                where = _where_stored(item, stored.get(item.id)) or place(item)
                rows.append(content_row(item) | where | cohort_row(item))
    importer.log.raise_problems()
    require_items(rows)
    return sorted(rows, key=lambda row: row["id"])


def _owners(rows: Sequence[ItemRow]) -> dict[str, tuple[str, str]]:
    return {
        one["content_hash"]: (row["patient"], f"the stored {one['id']}")
        for row in rows
        for one in row["slides"] or [row]
    }


def _where_stored(item: Item, row: ItemRow | None) -> ItemRow | None:
    """None unless `row` holds this content and these coordinates."""
    if row and row["content_hash"] == item.content_hash and same_frame(row["coordinates"], coordinate_frame(item)):
        return {name: row[name] for name in _PLACE}
    return None


def _files(row: ItemRow) -> tuple[tuple[str, str | None], ...]:
    return tuple((one["id"], one["stamp"] or NO_STAMP) for one in row["slides"] or [row])


def _with_first_patients(dataset: Dataset, rows: Sequence[ItemRow]) -> Sequence[ItemRow]:
    """The seal goes by the id under which a patient first came, so that correcting the id moves nobody."""
    if not dataset.has_patients:
        return rows
    of_patient, of_slide = {}, {}
    ever = zip(*(dataset.stored.column(name) for name in ("id", "slides", "patient", "first_patient")), strict=True)
    for name, slides, patient, first in ever:
        of_patient[patient_key(patient)] = first or patient
        for slide in [one["id"] for one in slides] if slides else [name]:
            of_slide[slide] = first or patient
    keys = [patient_key(row["patient"]) for row in rows]
    for key, row in zip(keys, rows, strict=True):
        if key not in of_patient and (known := [one["id"] for one in row["slides"] or [row] if one["id"] in of_slide]):
            of_patient[key] = of_slide[known[0]]
    for key, row in zip(keys, rows, strict=True):
        first = of_patient.get(key)
        row["first_patient"] = None if first == row["patient"] else first
    return rows


def _changed_cells(dataset: Dataset, rows: Sequence[ItemRow]) -> tuple[dict[str, dict[int, Any]], int]:
    """By column and row, and how many rows there then are."""
    version = dataset.stored
    number_of = {name: number for number, name in enumerate(version.column("id"))}
    stored = len(number_of)
    numbers = [number_of.setdefault(row["id"], len(number_of)) for row in rows]
    cells = {}
    for name in [*rows[0], "removed"]:
        before = version.column(name) + [None] * (len(number_of) - stored)
        cells[name] = {
            number: row.get(name) for number, row in zip(numbers, rows, strict=True) if before[number] != row.get(name)
        }
    cells["removed"] |= dict.fromkeys(set(version.rows) - set(numbers), True)
    return {name: changed for name, changed in cells.items() if changed}, len(number_of)


@contextmanager
def _writing(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{dataset.path} cannot be written: {error}. Make room, or update a copy of it.") from error


class _Draft(ExitStack):
    """The next version's files. Until the first is needed, nothing is locked or written."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset = dataset
        self._arrays: ArrayFiles | None = None

    @cached_property
    def folder(self) -> Path:
        from filelock import FileLock, Timeout

        path = self._dataset.path
        try:
            self.enter_context(FileLock(path / _LOCK_FILE, blocking=False))
        except Timeout:
            raise InputError(f"Another command is updating {path}. Repeat this one when it has ended.") from None
        if latest_version(path) != self._dataset.version:
            raise InputError(f"{path} has a later version than {self._dataset.version}. Update its latest.")
        # A killed update may have left one.
        shutil.rmtree(folder := path / _DRAFT_FOLDER, ignore_errors=True)
        folder.mkdir()
        self.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def append(self, item: Item) -> ItemRow:
        if self._arrays is None:
            self._arrays = self.enter_context(ArrayFiles(self.folder, self._dataset.kind, self._dataset.version + 1))
        return self._arrays.append(item)

    def move_in(self) -> None:
        """No version names these files yet, so they change nothing."""
        if self._arrays:
            self._arrays.close()
        for file in self.folder.iterdir():
            sync(file)
            file.replace(self._dataset.path / file.name)
        sync(self._dataset.path)
