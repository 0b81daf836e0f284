"""Writing a dataset, one item at a time."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .array_file import ArrayWriter
from .coordinates import Coordinates
from .dataset import COORDINATES_FILE, DATA_FILE, DESCRIPTION_FILE, FORMAT_VERSION, ITEMS_FILE, Dataset, Kind
from .errors import InputError
from .folders import new_folder
from .hashing import content_hash, fingerprint
from .ids import natural_order
from .import_log import ImportLog
from .table_file import table_bytes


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
    log: ImportLog | None = None,
    purpose: str | None = None,
    add_files: Callable[[Path], object] | None = None,
) -> Dataset:
    """Store `items` in the new folder `out`, which appears whole or not at all.

    The first item sets the stored type. `classes` orders the labels. `log` is read after the last
    item, so whatever yields the items may still add to it. `purpose` is as in `new_folder`, and `add_files`
    gets the folder before it appears.
    """
    log = log or ImportLog()
    with new_folder(Path(out), purpose) as folder:
        table = _item_table(_write_arrays(folder, kind, items))
        (folder / ITEMS_FILE).write_bytes(table_bytes(table))
        labels = set(table["label"].drop_null().to_pylist())
        names = sorted(labels, key=classes.index if classes else natural_order)
        description = {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            "classes": names,
            "fingerprint": fingerprint(names, table),
            "synthetic": synthetic,
            "provenance": dict(provenance or {}),
            "skipped": [asdict(entry) for entry in sorted(set(log.skipped))],
            "notes": list(dict.fromkeys(log.notes)),
        }
        (folder / DESCRIPTION_FILE).write_text(json.dumps(description, indent=2), encoding="utf-8")
        if add_files:
            add_files(folder)
    return Dataset(out)


def _write_arrays(folder: Path, kind: Kind, items: Iterable[Item]) -> list[dict[str, Any]]:
    """Stream the arrays to disk, and return the rows of the item table."""
    rows: list[dict[str, Any]] = []
    data, placed = None, 0
    with ExitStack() as files:
        positions = files.enter_context(closing(ArrayWriter(folder / COORDINATES_FILE, np.dtype("f8"), 2)))
        for item in items:
            if data is None:
                width = item.array.shape[-1] if kind == "bags" else 1
                data = files.enter_context(closing(ArrayWriter(folder / DATA_FILE, item.array.dtype, width)))
            data.append(item.array)
            rows.append(_row(item, placed))
            if item.coordinates:
                positions.append(item.coordinates.xy)
                placed += 1
    if not rows:
        raise InputError("A dataset needs at least one item, and none is left.")
    return rows


def _row(item: Item, coordinates_batch: int) -> dict[str, Any]:
    frame = item.coordinates and {
        "batch": coordinates_batch,
        "unit": item.coordinates.unit,
        "anchor": item.coordinates.anchor,
        "patch_side": item.coordinates.patch_side,
        "hash": content_hash(item.coordinates.xy.astype(np.float64)),
    }
    return (
        {"id": item.id, "patient": item.patient, "label": item.label, "site": item.site}
        | {"shape": item.array.shape, "content_hash": item.content_hash, "coordinates": frame}
        | {f"fold_{number}": part for number, part in enumerate(item.parts)}
    )


def _item_table(rows: list[dict[str, Any]]) -> pa.Table:
    text = pa.string()
    frame = {"batch": pa.int64(), "unit": text, "anchor": text, "patch_side": pa.float64(), "hash": text}
    types = dict.fromkeys(rows[0], text) | {"shape": pa.list_(pa.int64()), "coordinates": pa.struct(frame)}
    return pa.Table.from_pylist(rows, pa.schema(types))
