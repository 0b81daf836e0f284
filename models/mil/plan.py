"""Bags as formulas over stored rows.

Augmentations draw their random numbers for many steps at once and only describe the result. The features
are computed later, for all splits of a stack together, one step at a time.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...data_io.dataset import Indices
from ..config import Config
from .part import TrainingPart
from .store import BagStore


class FormulaInputs:
    """What formulas read beside their inputs."""

    def __init__(self, store: BagStore, parts: Sequence[TrainingPart]) -> None:
        self.store = store
        self.parts = parts

    def stored(self, rows: Tensor) -> Tensor:
        return self.store.read(rows).view(len(self.parts), -1, self.store.dataset.feature_dim)

    def given(self, features: Tensor, origins: Tensor) -> Tensor:
        return features.view(len(self.parts), -1, features.shape[1])

    @cached_property
    def mean(self) -> Tensor:
        """(splits, 1, features): the mean over each training part."""
        return self._per_split([part.moments[0] for part in self.parts])

    @cached_property
    def deviation(self) -> Tensor:
        """(splits, 1, features): the standard deviation over each training part."""
        return self._per_split([part.moments[1] for part in self.parts])

    def bind(self, rows: "Rows", positions: Tensor, sizes: list[int]) -> Callable[[int], Tensor]:
        """The function from a step to its instances of `rows`: those at the next `sizes[step]` of `positions`."""
        device = self.store.index_device if rows.formula is FormulaInputs.stored else self.store.device

        def bound(values: Any) -> Callable[[int], Tensor]:
            if isinstance(values, Rows):
                return self.bind(values, positions, sizes)
            tensor = values if isinstance(values, Tensor) else self.upload(values)
            return tensor.index_select(0, positions).to(device).split(sizes).__getitem__

        inputs = [bound(values) for values in rows.inputs]
        return lambda step: rows.formula(self, *[values(step) for values in inputs])

    def upload(self, values: NDArray[Any]) -> Tensor:
        device = self.store.device
        tensor = torch.from_numpy(values.astype(np.float32) if values.dtype == np.float64 else values)
        # From pinned memory the copy does not wait for the steps that are still queued.
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor

    def _per_split(self, rows: list[NDArray[np.float64]]) -> Tensor:
        return torch.from_numpy(np.stack(rows)[:, None]).to(self.store.device, self.store.dtype)


@dataclass(frozen=True)
class Rows:
    """Instances that `formula(source, *inputs)` computes. An array or tensor input has an entry per instance.

    The formula gets `Rows` inputs as (splits, instances, features) tensors, which it may overwrite, and
    arrays as flat tensors. It treats each instance separately and is the same for every split.
    """

    formula: Callable[..., Tensor]
    inputs: tuple["Rows | NDArray[Any] | Tensor", ...]

    @property
    def origins(self) -> Indices:
        """The stored row that each instance stems from. A mix counts as its first parent."""
        first: Any = self.inputs[-1 if self.formula is FormulaInputs.given else 0]
        return first.origins if isinstance(first, Rows) else first

    def take(self, positions: Indices) -> "Rows":
        inputs = [values[positions] if isinstance(values, Tensor) else values.take(positions) for values in self.inputs]
        return Rows(self.formula, tuple(inputs))

    @staticmethod
    def stored(numbers: Indices) -> "Rows":
        return Rows(FormulaInputs.stored, (numbers,))

    @staticmethod
    def join(pieces: Sequence["Rows"]) -> "Rows":
        columns: list[Any] = list(zip(*(piece.inputs for piece in pieces), strict=True))
        joiners = {Rows: Rows.join, Tensor: torch.cat, np.ndarray: np.concatenate}
        return Rows(pieces[0].formula, tuple(joiners[type(same[0])](same) for same in columns))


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

    steps_per_plan: ClassVar[int] = 64
    """The most bags that `apply` gets. It sets the order of a split's draws, so it must not depend on the stack."""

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
