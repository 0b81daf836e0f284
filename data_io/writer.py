"""Writing a dataset, one item at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .array_file import ArrayWriter
from .coordinates import Coordinates
from .csv_files import write_csv
from .dataset import COORDINATES_FILE, DATA_FILE, Dataset, Kind
from .errors import InputError
from .folders import new_folder
from .hashing import content_hash, file_hash, fingerprint
from .ids import natural_order
from .import_log import LEFT_OUT_FILE, ImportLog, Skipped
from .labels import Annotation
from .rules import FOLDER_TARGET, CohortRules
from .table_file import table_bytes
from .versions import (
    DESCRIPTION_FILE,
    ITEMS_FILE,
    description_bytes,
    file_of,
    side_columns,
    value_column,
    write_compressed,
)

WAITING_FILE = "waiting.json.gz"
ItemRow = dict[str, Any]


@dataclass(frozen=True)
class Item:
    """A slide or an image. `parts` gives its side (train, validation, test or None) in each provided fold."""

    id: str
    patient: str
    label: str | None
    array: NDArray[Any]
    site: str | None = None
    parts: tuple[str | None, ...] = ()
    coordinates: Coordinates | None = None
    values: Mapping[str, str | None] = field(default_factory=dict)
    """What the user's table says of it, by column."""
    path: str | None = None
    stamp: str | None = None
    """These two are its `Source`'s."""
    slides: Sequence[Mapping[str, Any]] | None = None
    """Of a bag that joins several: each one's `id`, `path`, `stamp`, `content_hash`, `instances` and own `values`."""

    @cached_property
    def content_hash(self) -> str:
        return content_hash(self.array)


def write_dataset(
    out: Path | str,
    kind: Kind,
    items: Iterable[Item],
    *,
    provenance: Mapping[str, Any] | None = None,
    synthetic: bool = False,
    classes: Sequence[str] | None = None,
    rules: CohortRules | None = None,
    waiting: Mapping[str, Annotation] | None = None,
    log: ImportLog | None = None,
    add_files: Callable[[Path], object] | None = None,
) -> Dataset:
    """Store `items` in the new folder `out`, which appears whole or not at all.

    The first item sets the stored type. `classes` orders the labels. `log` is read after the last
    item, so whatever yields the items may still add to it. `add_files` gets the folder before it appears.
    """
    log = log or ImportLog()
    with new_folder(Path(out)) as folder:
        with ArrayFiles(folder, kind, version=1) as files:
            rows = [content_row(item) | files.append(item) | cohort_row(item) for item in items]
        require_items(rows)
        (folder / ITEMS_FILE).write_bytes(table_bytes(_item_table(rows)))
        if rules is None:
            has_labels = any(row["label"] for row in rows)
            rules = CohortRules(FOLDER_TARGET, [FOLDER_TARGET]) if has_labels else CohortRules()
        description = {
            "kind": kind,
            "synthetic": synthetic,
            "items_hash": file_hash(folder / ITEMS_FILE),
            "provenance": dict(provenance or {}),
            "waiting": write_waiting(folder, 1, waiting or {}),
        } | describe_rows(rows, classes, rules, log)
        (folder / DESCRIPTION_FILE).write_bytes(description_bytes(description))
        write_left_out(folder, log.skipped)
        if add_files:
            add_files(folder)
    return Dataset(out)


class ArrayFiles(ExitStack):
    """The files that hold the arrays which one version adds."""

    def __init__(self, folder: Path, kind: Kind, version: int) -> None:
        super().__init__()
        self._paths = [folder / file_of(version, name) for name in (DATA_FILE, COORDINATES_FILE)]
        self._kind, self._version = kind, version
        self._writers: list[ArrayWriter] = []
        self._items = self._placed = 0

    def append(self, item: Item) -> ItemRow:
        """Returns the cells that say where it lies."""
        if not self._writers:
            layouts = (item.array.dtype, item.array.shape[-1] if self._kind == "bags" else 1), (np.dtype("f8"), 2)
            for path, layout in zip(self._paths, layouts, strict=True):
                self._writers.append(self.enter_context(closing(ArrayWriter(path, *layout))))
        data, positions = self._writers
        data.append(item.array)
        frame = coordinate_frame(item)
        place = {
            "added_in": self._version,
            "batch": self._items,
            "coordinates": frame and frame | {"batch": self._placed},
        }
        self._items += 1
        if item.coordinates:
            positions.append(item.coordinates.xy)
            self._placed += 1
        return place


def coordinate_frame(item: Item) -> dict[str, Any] | None:
    return item.coordinates and {
        "unit": item.coordinates.unit,
        "anchor": item.coordinates.anchor,
        "patch_side": item.coordinates.patch_side,
        "hash": content_hash(item.coordinates.xy.astype(np.float64)),
    }


def content_row(item: Item) -> ItemRow:
    """The cells that say what the item is, and which file it came from."""
    content = {"id": item.id, "shape": list(item.array.shape), "content_hash": item.content_hash}
    return content | {"path": item.path or item.id, "stamp": item.stamp, "slides": item.slides}


def cohort_row(item: Any) -> ItemRow:
    """The cells that the tables settle, of an `Item` or a `PlannedItem`."""
    return {
        "patient": item.patient,
        "label": item.label,
        "site": item.site,
        **dict(zip(side_columns(len(item.parts)), item.parts, strict=True)),
        **{value_column(name): value for name, value in item.values.items()},
    }


def require_items(rows: Sequence[ItemRow]) -> None:
    if not rows:
        raise InputError("A dataset needs at least one item, and none is left.")


def describe_rows(
    rows: Sequence[ItemRow], classes: Sequence[str] | None, rules: CohortRules, log: ImportLog
) -> dict[str, Any]:
    """The part of a description that each version has anew."""
    labels = {row["label"] for row in rows} - {None}
    names = sorted(labels, key=classes.index if classes else natural_order)
    folds = sum(name.startswith("fold_") for name in rows[0])
    return {
        "classes": names,
        "fingerprint": fingerprint(lambda name: [row.get(name) for row in rows], names, folds, rules.columns),
        "folds": folds,
        "rules": asdict(rules),
        "skipped": [vars(entry) for entry in sorted(set(log.skipped))],
        "notes": list(dict.fromkeys(log.notes)),
    }


def write_waiting(folder: Path, version: int, waiting: Mapping[str, Annotation]) -> str | None:
    """Keep the table's rows that have no file yet. Returns the file's name."""
    if not waiting:
        return None
    write_compressed(
        folder / (name := file_of(version, WAITING_FILE)), {key: vars(row) for key, row in waiting.items()}
    )
    return name


def write_left_out(folder: Path, skipped: Sequence[Skipped]) -> None:
    if skipped:
        write_csv(folder / LEFT_OUT_FILE, map(vars, sorted(set(skipped))))
    else:
        (folder / LEFT_OUT_FILE).unlink(missing_ok=True)


def _item_table(rows: list[ItemRow]) -> pa.Table:
    text, number = pa.string(), pa.int64()
    frame = {"batch": number, "unit": text, "anchor": text, "patch_side": pa.float64(), "hash": text}
    slide = dict.fromkeys(("id", "path", "stamp", "content_hash", "values"), text) | {"instances": number}
    types = {"shape": pa.list_(number), "coordinates": pa.struct(frame), "slides": pa.list_(pa.struct(slide))}
    first = ("id", "patient", "label", "site", "shape", "content_hash", "coordinates")
    # In the first version, an item's batch is its row.
    names = [name for name in dict.fromkeys([*first, *rows[0]]) if name not in ("added_in", "batch")]
    return pa.Table.from_pylist(rows, pa.schema({name: types.get(name, text) for name in names}))
