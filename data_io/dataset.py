"""A stored dataset: its description, its item table and its memory-mapped arrays."""

import json
import mmap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .errors import InputError

FORMAT_VERSION = 1
DESCRIPTION_FILE = "dataset.json"
ITEMS_FILE = "items.arrow"
DATA_FILE = "data.arrow"

Kind = Literal["bags", "images"]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Fold:
    """A partition that came with the data. `validation` and `test` may be empty."""

    train: Indices
    validation: Indices
    test: Indices


class Dataset:
    """Slides as bags of features, or images. Items are addressed by their row in `items.arrow`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        if not (self.path / DESCRIPTION_FILE).is_file():
            raise InputError(
                f"{path} is not a dataset: it has no {DESCRIPTION_FILE}. Make one with `histotune ingest`."
            )
        description = json.loads((self.path / DESCRIPTION_FILE).read_text(encoding="utf-8"))
        self.kind: Kind = description["kind"]
        self.classes: tuple[str, ...] = tuple(description["classes"])
        self.fingerprint: str = description["fingerprint"]
        self.synthetic: bool = description["synthetic"]
        self.provenance: dict[str, Any] = description["provenance"]
        self.items = pa.ipc.open_file(self.path / ITEMS_FILE).read_all()

    def __len__(self) -> int:
        return self.items.num_rows

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Path]]:
        return Dataset, (self.path,)

    @cached_property
    def ids(self) -> list[str]:
        return self.items["id"].to_pylist()

    @cached_property
    def content_hashes(self) -> list[str]:
        return self.items["content_hash"].to_pylist()

    @cached_property
    def patients(self) -> NDArray[np.str_]:
        return np.array(self.items["patient"].to_pylist())

    @cached_property
    def sites(self) -> NDArray[np.str_] | None:
        """Each item's hospital, or None unless all are known."""
        return None if self.items["site"].null_count else np.array(self.items["site"].to_pylist())

    @cached_property
    def labels(self) -> Indices:
        """Positions in `classes`."""
        position = {name: index for index, name in enumerate(self.classes)}
        return np.array([position[name] for name in self.items["label"].to_pylist()], dtype=np.int64)

    @cached_property
    def shapes(self) -> Indices:
        """A row per item: (instances, features) for bags, (height, width, channels) for images."""
        return np.array(self.items["shape"].to_pylist(), dtype=np.int64)

    @property
    def feature_dim(self) -> int:
        return int(self.shapes[0, -1])

    @cached_property
    def folds(self) -> tuple[Fold, ...]:
        """The partitions that came with the data. Train and test folders give one."""
        names = [name for name in self.items.column_names if name.startswith("fold_")]
        parts = [np.array(self.items[name].to_pylist()) for name in names]
        return tuple(
            Fold(*(np.flatnonzero(part == side) for side in ("train", "validation", "test")))
            for part in parts
        )

    def array(self, item: int) -> NDArray[Any]:
        """The item's features (float16 or float32) or pixels (uint8): a view of the mapping, not a copy."""
        values = self._reader.get_batch(item).column(0).values.to_numpy()
        offset = values.ctypes.data - self._reader_address
        # Arrow hands out read-only views; torch wants writable ones, which copy-on-write makes safe.
        return np.frombuffer(self._mapping, values.dtype, values.size, offset).reshape(self.shapes[item])

    @cached_property
    def _mapping(self) -> mmap.mmap:
        with (self.path / DATA_FILE).open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    @cached_property
    def _reader(self) -> pa.ipc.RecordBatchFileReader:
        return pa.ipc.open_file(pa.py_buffer(self._mapping))

    @cached_property
    def _reader_address(self) -> int:
        return pa.py_buffer(self._mapping).address
