"""A dataset's instances as one numbered sequence of rows, resident if they fit and streamed if not."""

import os
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...data_io.dataset import Dataset, Indices
from ..memory import available_gpu_memory, available_memory, is_out_of_memory

MAX_RESIDENT_CPU_BYTES = 2 * 2**30
_MOMENT_BLOCK_ROWS = 4096

Moments = tuple[NDArray[np.float64], NDArray[np.float64]]


class BagStore:
    """Reads rows from the dataset's mapping at each step."""

    resident_bytes = 0

    def __init__(self, dataset: Dataset, dtype: torch.dtype, device: torch.device) -> None:
        self.dataset = dataset
        self.dtype = dtype
        self.device = device
        self.index_device = torch.device("cpu")
        self.lengths = dataset.shapes[:, 0]
        self.starts = np.cumsum(self.lengths) - self.lengths
        self._moments: dict[int, Moments] = {}

    def load(self, items: Indices) -> None:
        """Prepare to read the rows of `items`."""

    def read(self, rows: Tensor) -> Tensor:
        """The features of the numbered `rows`, which lie on `index_device`."""
        numbers = rows.numpy()
        items = np.searchsorted(self.starts, numbers, side="right") - 1
        features = torch.empty(
            (len(rows), self.dataset.feature_dim), dtype=self.dtype, pin_memory=self.device.type == "cuda"
        )
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(items)) + 1), len(rows)]):
            item = int(items[start])
            features[start:stop] = self._bag(item).index_select(0, rows[start:stop] - self.starts[item])
        return features.to(self.device, non_blocking=True)

    def moments(self, items: Indices) -> Moments:
        """Each feature's mean and standard deviation over all instances of `items`."""
        for item in set(items.tolist()) - self._moments.keys():
            blocks = self._bag(item).split(_MOMENT_BLOCK_ROWS)
            own = [(values.mean(axis=0), values.std(axis=0)) for values in map(_as_float64, blocks)]
            self._moments[item] = _pool(own, np.array([len(block) for block in blocks]))
        return _pool([self._moments[item] for item in items.tolist()], self.lengths[items])

    def _bag(self, item: int) -> Tensor:
        return torch.from_numpy(self.dataset.array(item))


class ResidentStore(BagStore):
    """Keeps a converted copy on the device. A bag is copied when a split first trains on it."""

    def __init__(self, dataset: Dataset, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__(dataset, dtype, device)
        self.index_device = device
        self._rows = torch.empty((int(self.lengths.sum()), dataset.feature_dim), dtype=dtype, device=device)
        self._loaded = np.zeros(len(dataset), dtype=bool)
        self.resident_bytes = self._rows.nbytes

    def load(self, items: Indices) -> None:
        for item in items[~self._loaded[items]].tolist():
            self._rows[self.starts[item] : self.starts[item] + self.lengths[item]] = self._bag(item)
            self._loaded[item] = True

    def read(self, rows: Tensor) -> Tensor:
        return self._rows.index_select(0, rows)


_stores: dict[tuple[object, ...], BagStore] = {}


def open_store(dataset: Dataset, dtype: torch.dtype, device: torch.device) -> BagStore:
    """The process's store for these settings. It outlives the call, since a search trains many times."""
    key = (dataset.path, dataset.fingerprint, dtype, device)
    if key not in _stores:
        size = int(dataset.shapes.prod(axis=1).sum()) * dtype.itemsize
        kept = sum(store.resident_bytes for store in _stores.values())
        if size + kept > resident_budget(device) or any(other[:2] != key[:2] for other in _stores):
            _stores.clear()
        _stores[key] = BagStore(dataset, dtype, device)
        if size <= resident_budget(device):
            try:
                _stores[key] = ResidentStore(dataset, dtype, device)
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
    return _stores[key]


def stream_from_now_on() -> bool:
    """Give up the resident copies, to free their memory. False if there were none."""
    resident = {key: store for key, store in _stores.items() if store.resident_bytes}
    _stores.update({key: BagStore(store.dataset, store.dtype, store.device) for key, store in resident.items()})
    return bool(resident)


def resident_budget(device: torch.device) -> int:
    """The bytes that one process may keep. Other workers share the device, on a CPU up to one per core."""
    if device.type == "cuda":
        return available_gpu_memory(device) // 2
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Workers share the host and the cgroup, but each has its own rlimit.
    return min(MAX_RESIDENT_CPU_BYTES, available_memory(rlimit=False) // (2 * cores), available_memory() // 2)


def _as_float64(values: Tensor) -> NDArray[np.float64]:
    return values.numpy().astype(np.float64)


def _pool(groups: list[Moments], sizes: Indices) -> Moments:
    means, deviations = np.array(groups).transpose(1, 0, 2)
    mean = np.average(means, axis=0, weights=sizes)
    return mean, np.sqrt(np.average(deviations**2 + (means - mean) ** 2, axis=0, weights=sizes))
