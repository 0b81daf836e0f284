"""Hashes of an item and of a whole dataset. They find damage and copies; they do not resist forgery."""

import json
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .classes import class_key
from .versions import side_columns, value_column


def content_hash(array: NDArray[Any]) -> str:
    """A hash of shape and values, which stays the same when a mixed cohort widens float16 to float32."""
    if array.dtype == np.float32 and _fits_float16(array[:1]) and _fits_float16(array):
        array = array.astype(np.float16)
    digest = xxhash.xxh3_128(f"{array.dtype.name}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def fingerprint(column: Callable[[str], list[Any]], classes: Sequence[str], folds: int, values: Sequence[str]) -> str:
    """A hash of all that a search's results depend on, and of nothing else.

    That is the items that have a class. Without classes, it is all items and their columns of `values`.
    """
    labels = column("label")
    names = ["id", "patient", "site", "content_hash", *side_columns(folds)]
    kept = [label is not None or not classes for label in labels]
    columns = [list(compress(column(name), kept)) for name in names]
    for name in () if classes else sorted(values, key=str.casefold):
        columns.append([value and class_key(value) for value in column(value_column(name))])
    # Spreadsheets turn True into TRUE, and labels that differ only in case are one class.
    folded = [[name and name.casefold() for name in some] for some in (classes, compress(labels, kept))]
    return xxhash.xxh3_128_hexdigest(json.dumps([columns, folded]).encode())


def file_hash(path: Path) -> str:
    return xxhash.xxh3_128_hexdigest(path.read_bytes())


def _fits_float16(array: NDArray[Any]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array_equal(array.astype(np.float16), array)
