"""Loading .pt files without running any code that they name."""

import pickle
import threading
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO, override

import numpy as np
from numpy.typing import NDArray

from .sources import BadFileError

# torch keeps one list of allowed classes for the whole process.
_TORCH_LOCK = threading.Lock()
_REBUILD_ARRAY: Any = np.empty(0).__reduce__()[0]
_STORAGE_TYPES = {"Half": "<f2", "Float": "<f4", "Double": "<f8", "Int": "<i4", "Long": "<i8"}


def load_tensors(path: Path) -> Any:
    """A tensor or an array, or plain containers of them."""
    try:
        return _load_archive(path) if zipfile.is_zipfile(path) else _load_stream(path)
    except pickle.UnpicklingError as error:
        raise BadFileError(
            "is not a plain tensor, and unpickling anything else could run code: save it again "
            "with torch.save(tensor, path)"
        ) from error


def as_numpy(loaded: Any) -> NDArray[Any]:
    if isinstance(loaded, np.ndarray):
        return loaded
    import torch

    if not isinstance(loaded, torch.Tensor):
        raise BadFileError(f"holds a {type(loaded).__name__}, not a tensor")
    return (loaded.float() if loaded.dtype == torch.bfloat16 else loaded).detach().numpy()


def _load_archive(path: Path) -> Any:
    import torch  # Slow to import, and most cohorts have no .pt file.

    dtypes = [type(np.dtype(code)) for code in _STORAGE_TYPES.values()]
    arrays = [np.ndarray, np.dtype, _REBUILD_ARRAY, (_REBUILD_ARRAY, "numpy.core.multiarray._reconstruct"), *dtypes]
    with _TORCH_LOCK, torch.serialization.safe_globals(arrays):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _load_stream(path: Path) -> Any:
    """The format before torch 1.6, in which early CLAM features come. torch itself no longer loads it safely.

    It is three pickles of header, one of the object and one of its storages' keys, then each storage's bytes.
    """
    with path.open("rb") as file:
        storages: dict[str, NDArray[Any]] = {}
        *_, loaded, keys = (_StreamUnpickler(file, storages, path.stat().st_size).load() for _ in range(5))
        for key in keys:
            if len(file.read(8)) + file.readinto(storages[key].data) < 8 + storages[key].nbytes:
                raise EOFError("it ends within a tensor")
    return loaded


class _StreamUnpickler(pickle.Unpickler):
    """Gives tensors as views of `storages`, which are filled afterwards."""

    def __init__(self, file: BinaryIO, storages: dict[str, NDArray[Any]], file_bytes: int) -> None:
        super().__init__(file, encoding="utf-8")
        self._storages, self._file_bytes = storages, file_bytes

    @override
    def find_class(self, module: str, name: str) -> Any:
        allowed = {f"torch.{kind}Storage": code for kind, code in _STORAGE_TYPES.items()} | {
            "torch._utils._rebuild_tensor_v2": self._view,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "collections.OrderedDict": OrderedDict,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
        return allowed[f"{module}.{name}"]

    @override
    def persistent_load(self, pid: Any) -> NDArray[Any]:
        _, code, key, _, values, *_ = pid
        if code not in _STORAGE_TYPES.values() or values > self._file_bytes:
            raise EOFError("it declares more values than it holds")
        return self._storages.setdefault(key, np.zeros(values, code))

    def _view(self, storage: NDArray[Any], offset: int, shape: Any, strides: Any, *_: Any) -> NDArray[Any]:
        size = storage.itemsize
        return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])
