"""Writing a dataset, one item at a time."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from .dataset import DATA_FILE, DESCRIPTION_FILE, FORMAT_VERSION, ITEMS_FILE, Dataset, Kind


@dataclass(frozen=True)
class Item:
    """A slide or an image. `parts` gives its side (train, validation, test or None) in each provided fold."""

    id: str
    patient: str
    label: str | None
    array: NDArray[Any]
    site: str | None = None
    parts: tuple[str | None, ...] = ()


def write_dataset(
    out: Path,
    kind: Kind,
    items: Iterable[Item],
    *,
    provenance: Mapping[str, Any] | None = None,
    synthetic: bool = False,
) -> Dataset:
    """Store `items` in the new folder `out`."""
    out.mkdir(parents=True)
    rows: list[dict[str, Any]] = []
    writer = None
    for item in items:
        width = item.array.shape[-1] if kind == "bags" else 1
        batch = pa.record_batch({"values": pa.FixedSizeListArray.from_arrays(item.array.reshape(-1), width)})
        writer = writer or pa.ipc.new_file(out / DATA_FILE, batch.schema)
        writer.write_batch(batch)
        rows.append(
            {"id": item.id, "patient": item.patient, "label": item.label, "site": item.site}
            | {"shape": item.array.shape, "content_hash": xxhash.xxh3_128_hexdigest(item.array.tobytes())}
            | {f"fold_{number}": part for number, part in enumerate(item.parts)}
        )
    assert writer is not None
    writer.close()
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_file(out / ITEMS_FILE, table.schema) as items_writer:
        items_writer.write_table(table)
    description = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "classes": sorted({row["label"] for row in rows} - {None}),
        "fingerprint": xxhash.xxh3_128_hexdigest(json.dumps(rows).encode()),
        "synthetic": synthetic,
        "provenance": dict(provenance or {}),
    }
    (out / DESCRIPTION_FILE).write_text(json.dumps(description, indent=2), encoding="utf-8")
    return Dataset(out)
