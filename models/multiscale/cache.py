"""Per-image tensors that a process computes once and keeps between splits and trials."""

import mmap
from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor

from ...data_io.dataset import Indices


class _Table:
    """Up to `capacity` rows. Its mapping takes memory only as it fills, and stays out of malloc's heap."""

    def __init__(self, example: Tensor, capacity: int) -> None:
        self.row_bytes = example.nbytes
        self.slots: dict[int, int] = {}
        self.session = 0
        memory = torch.frombuffer(mmap.mmap(-1, capacity * example.nbytes), dtype=example.dtype)
        # The example's own layout, so that channels-last rows are copied without being transposed.
        strides = torch.empty_like(example).stride()
        self.rows = memory.as_strided((capacity, *example.shape), (example.numel(), *strides))

    def add(self, number: int, row: Tensor) -> None:
        self.rows[len(self.slots)] = row
        self.slots[number] = len(self.slots)


class RowCache:
    """Tables of rows within a byte budget.

    Tables of earlier sessions make room, oldest first. The present session's never do: epochs read in
    cycles, so evicting would lose every row just before its next use.
    """

    def __init__(self) -> None:
        self._tables: dict[Hashable, _Table] = {}
        self._budget = 0
        self._session = 0

    @property
    def nbytes(self) -> int:
        return sum(len(table.slots) * table.row_bytes for table in self._tables.values())

    def start_session(self, budget: int) -> None:
        self._budget = budget
        self._session += 1
        self._make_room(0)

    def rows(self, key: Hashable, numbers: Indices, compute: Callable[[Indices], Tensor]) -> Tensor:
        """The rows `numbers` of the table `key`. `compute` is given the numbers of those not kept."""
        table = self._tables.get(key)
        if table:
            table.session = self._session
        missing = [number for number in numbers.tolist() if not table or number not in table.slots]
        fresh = dict(zip(missing, compute(np.array(missing)).cpu(), strict=True)) if missing else {}
        found = [fresh[n] if n in fresh or not table else table.rows[table.slots[n]] for n in numbers.tolist()]
        for number, row in fresh.items():
            self._keep(key, number, row)
        return _stack_keeping_layout(found)

    def _keep(self, key: Hashable, number: int, row: Tensor) -> None:
        if not self._make_room(row.nbytes):
            return
        if key not in self._tables:
            self._tables[key] = _Table(row, self._budget // row.nbytes)
        table = self._tables[key]
        table.session = self._session
        if len(table.slots) < len(table.rows):
            table.add(number, row)

    def _make_room(self, needed: int) -> bool:
        while self.nbytes + needed > self._budget:
            earlier = [key for key, table in self._tables.items() if table.session < self._session]
            if not earlier:
                return False
            del self._tables[min(earlier, key=lambda key: self._tables[key].session)]
        return True


def _stack_keeping_layout(rows: list[Tensor]) -> Tensor:
    if rows[0].ndim == 3 and rows[0].stride(0) == 1:
        return torch.stack([row.permute(1, 2, 0) for row in rows]).permute(0, 3, 1, 2)
    return torch.stack(rows)


PROCESS_CACHE = RowCache()
