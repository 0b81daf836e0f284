"""Hashes of an item and of a whole dataset. They find damage and copies; they do not resist forgery."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from .table_file import fold_columns


def content_hash(array: NDArray[Any]) -> str:
    """A hash of shape and values, which stays the same when a mixed cohort widens float16 to float32."""
    if array.dtype == np.float32 and _fits_float16(array[:1]) and _fits_float16(array):
        array = array.astype(np.float16)
    digest = xxhash.xxh3_128(f"{array.dtype.name}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def fingerprint(classes: Sequence[str], items: pa.Table) -> str:
    """A hash of all that a search's results depend on, and of nothing else."""
    columns = [items[name].to_pylist() for name in ("id", "patient", "site", "content_hash")] + fold_columns(items)
    # Spreadsheets turn True into TRUE, and labels that differ only in case are one class.
    labels = [[name and name.casefold() for name in names] for names in (classes, items["label"].to_pylist())]
    return xxhash.xxh3_128_hexdigest(json.dumps([columns, labels]).encode())


def _fits_float16(array: NDArray[Any]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array_equal(array.astype(np.float16), array)
