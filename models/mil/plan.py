"""Bags as formulas over stored rows.

Augmentations draw their random numbers for many steps at once and only describe the result. The features
are computed later, for all splits of a stack together, one step at a time.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...data_io.dataset import Indices
from ..config import Config
from .part import TrainingPart
from .store import Store


class Source:
    """What formulas read beside their inputs."""

    def __init__(self, store: Store, parts: Sequence[TrainingPart]) -> None:
        self.store = store
        self.parts = parts

    def stored(self, rows: Tensor) -> Tensor:
        return self.store.read(rows).view(len(self.parts), -1, self.store.dataset.feature_dim)

    @cached_property
    def deviation(self) -> Tensor:
        """(splits, 1, features): the standard deviation over each training part."""
        deviations = np.stack([part.moments[1] for part in self.parts])[:, None]
        return torch.from_numpy(deviations).to(self.store.device, self.store.dtype)


@dataclass(frozen=True)
class Rows:
    """Instances that `formula(source, *inputs)` computes. An array input has one value per instance.

    The formula gets `Rows` inputs as (splits, instances, features) tensors, which it may overwrite, and
    arrays as flat tensors. It treats each instance separately and is the same for every split.
    """

    formula: Callable[..., Tensor]
    inputs: tuple["Rows | NDArray[Any]", ...]

    def take(self, positions: Indices) -> "Rows":
        return Rows(self.formula, tuple(values.take(positions) for values in self.inputs))

    @staticmethod
    def stored(numbers: Indices) -> "Rows":
        return Rows(Source.stored, (numbers,))

    @staticmethod
    def join(pieces: Sequence["Rows"]) -> "Rows":
        columns: list[Any] = list(zip(*(piece.inputs for piece in pieces), strict=True))
        inputs = [Rows.join(same) if isinstance(same[0], Rows) else np.concatenate(same) for same in columns]
        return Rows(pieces[0].formula, tuple(inputs))


@dataclass(frozen=True)
class Bags:
    """The bags of consecutive steps of one split, with their instances laid end to end."""

    rows: Rows
    lengths: Indices
    targets: NDArray[np.float64]
    """(bags, classes), each row summing to 1."""

    @staticmethod
    def stored(part: TrainingPart, bags: Indices) -> "Bags":
        lengths = part.lengths[bags]
        return Bags(Rows.stored(ranges(part.starts[bags], lengths)), lengths, part.one_hot(bags))

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    def subsample(self, sizes: Indices, random: np.random.Generator) -> "Bags":
        """Keep `sizes` instances of each bag, drawn without replacement."""
        return Bags(self.rows.take(resample(self.starts, self.lengths, sizes, random)), sizes, self.targets)


class Augmentation(Config):
    """An augmentation's settings. A subclass has a `name` literal and a line in the registry."""

    @abstractmethod
    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        """The augmented bags. All randomness comes from `part.random`."""


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """`arange(start, start + length)` for each pair, end to end."""
    ends = np.cumsum(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - ends + lengths, lengths)


def resample(starts: Indices, lengths: Indices, sizes: Indices, random: np.random.Generator) -> Indices:
    """`sizes` positions from each range, in random order. None repeats before all are used."""
    draws = [
        # `choice` avoids shuffling a huge bag for a few instances, but is slow to start.
        random.choice(length, size, replace=False)
        if length > 1000 + 4 * size
        else random.permutation(max(length, size))[:size]
        for length, size in zip(lengths.tolist(), sizes.tolist(), strict=True)
    ]
    # Without a random shift, the first positions of a short range would be the ones that repeat.
    shifted = np.concatenate(draws) + np.repeat(random.integers(lengths), sizes)
    return shifted % np.repeat(lengths, sizes) + np.repeat(starts, sizes)
