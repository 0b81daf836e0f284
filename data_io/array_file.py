"""Uncompressed Arrow IPC files that hold one array per record batch, and are read without a copy."""

import mmap
import resource
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class ArrayWriter:
    """Appends arrays of one type, each as rows of `width` values."""

    def __init__(self, path: Path, dtype: np.dtype[Any], width: int) -> None:
        self._dtype, self._width = dtype, width
        self._schema = pa.schema({"values": pa.list_(pa.from_numpy_dtype(dtype), width)})
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_file(self._file, self._schema)

    def append(self, array: NDArray[Any]) -> None:
        flat = np.ascontiguousarray(array.astype(self._dtype, casting="safe", copy=False)).reshape(-1)
        values = pa.Array.from_buffers(pa.from_numpy_dtype(self._dtype), flat.size, [None, pa.py_buffer(flat)])
        rows = pa.FixedSizeListArray.from_arrays(values, self._width)
        self._writer.write_batch(pa.RecordBatch.from_arrays([rows], schema=self._schema))

    def close(self) -> None:
        with self._file:
            self._writer.close()


class MappedArrays:
    """The arrays of such a file, flat, as views of one mapping whose pages all processes share."""

    def __init__(self, path: Path) -> None:
        self.mapping = _map(path)
        buffer = pa.py_buffer(self.mapping)
        self._address = buffer.address
        self._reader = pa.ipc.open_file(buffer)

    def __getitem__(self, index: int) -> NDArray[Any]:
        batch = self._reader.get_batch(index)
        batch.validate()
        values = np.from_dlpack(batch.column(0).values)  # `to_numpy` would import pandas.
        # Arrow's own view is always read-only, which makes torch warn.
        return np.frombuffer(self.mapping, values.dtype, values.size, values.ctypes.data - self._address)


def _map(path: Path) -> mmap.mmap:
    """Copy-on-write, so that a stray write harms no file, unless that would count against a memory limit."""
    with path.open("rb") as file:
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            # The kernel refuses to promise private copies of a file that is larger than memory.
            with suppress(OSError):
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
