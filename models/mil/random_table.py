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
from .plan import Rows, Source

OFFSETS = 2**18


@dataclass(frozen=True)
class RandomTable:
    distribution: str
    """A method of `numpy.random.Generator`."""
    parameters: tuple[float, ...]

    def draw(self, instances: int, part: TrainingPart) -> Rows:
        return Rows(self._read, (part.random.integers(OFFSETS, size=instances),))

    def _read(self, source: Source, offsets: Tensor) -> Tensor:
        store = source.store
        features = store.dataset.feature_dim
        windows = _windows(self, features, store.dtype, store.device)
        return windows.index_select(0, offsets).view(len(source.parts), -1, features)


@lru_cache(maxsize=8)
def _windows(table: RandomTable, features: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    draw = getattr(np.random.default_rng(0), table.distribution)
    values = torch.from_numpy(draw(*table.parameters, size=OFFSETS + features - 1))
    return values.to(device, dtype).unfold(0, features, 1)
