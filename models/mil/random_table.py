"""A random vector per instance, at the cost of a copy.

Drawing a number per feature takes longer than the rest of a training step. So each instance draws only an
offset, and reads its vector from that place in a long table of independent draws.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from .part import TrainingPart
from .plan import FormulaInputs, Rows

OFFSETS = 2**18


@dataclass(frozen=True)
class RandomTable:
    distribution: str
    """A method of `numpy.random.Generator`."""
    parameters: tuple[float, ...]
    scale: float = 1

    def draw(self, instances: int, part: TrainingPart) -> Rows:
        return Rows(self._read, (part.random.integers(OFFSETS, size=instances),))

    def windows(self, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        """A row for each offset. A wider window starts with the same draws."""
        return _draws(self, OFFSETS + power_of_two_from(width), dtype, device).unfold(0, width, 1)

    def _read(self, source: FormulaInputs, offsets: Tensor) -> Tensor:
        store = source.store
        features = store.dataset.feature_dim
        windows = self.windows(features, store.dtype, store.device)
        return windows.index_select(0, offsets).view(len(source.parts), -1, features)


def power_of_two_from(size: int) -> int:
    return 1 << (size - 1).bit_length()


@lru_cache(maxsize=16)
def _draws(table: RandomTable, count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    draw = getattr(np.random.default_rng(0), table.distribution)
    return torch.from_numpy(draw(*table.parameters, size=count) * table.scale).to(device, dtype)
