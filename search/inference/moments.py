"""The second moments of a model's training features, which tell encoders apart where files do not name them.

An encoder's features vary along directions of its own, whatever the hospital, and another encoder's meet those only
by chance. The features' means are no guide: on TCGA, two hospitals' hardly correlate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ...data_io.dataset import Dataset, Indices

Matrix = NDArray[np.float32]
_BAGS, _INSTANCES = 32, 48
_MOST_DIRECTIONS, _DIRECTIONS_OF_A_BAG = 128, 8
# With fewer features, chance varies too much to judge by.
_LEAST_WIDTH = 64
# Both are multiples of the overlap that unrelated directions have.
_TELLING_OVERLAP, _FOREIGN_OVERLAP = 2, 1.4
_LARGEST_CHANGE_OF_SIZE = 4


@dataclass(frozen=True)
class FeatureMoments:
    size: float
    """The root mean square of the values."""
    directions: Matrix
    """The principal ones, a row each. There are none if the cohort's own other bags do not follow them."""

    @classmethod
    def of(cls, dataset: Dataset, items: Indices) -> Self:
        fitted, others, width = _sample(dataset, items[::2]), _sample(dataset, items[1::2]), dataset.feature_dim
        directions = _principal_directions(np.concatenate(fitted), min(width // 3, _MOST_DIRECTIONS))
        is_telling = width >= _LEAST_WIDTH and _overlap(others, directions) >= _TELLING_OVERLAP
        return cls(_size(fitted + others), directions if is_telling else directions[:0])

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = load_file(path)
        return cls(stored["size"].item(), stored["directions"])

    def save(self, path: Path) -> None:
        save_file({"size": np.array([self.size]), "directions": np.ascontiguousarray(self.directions)}, path)

    def mismatch(self, dataset: Dataset, items: Indices) -> str | None:
        """Why these items cannot be from the same encoder, if they cannot."""
        bags = _sample(dataset, items)
        size = _size(bags)
        if max(self.size, size) > _LARGEST_CHANGE_OF_SIZE * min(self.size, size):
            return f"its values are about {size:.3g} in size, against {self.size:.3g}"
        if len(self.directions) and _overlap(bags, self.directions) < _FOREIGN_OVERLAP:
            return "its features vary in ways that are unrelated to theirs"
        return None


def _sample(dataset: Dataset, items: Indices) -> list[Matrix]:
    """An even one, so that it costs little on any cohort."""
    bags = map(dataset.array, items[:: math.ceil(len(items) / _BAGS)].tolist())
    return [bag[:: math.ceil(len(bag) / _INSTANCES)].astype(np.float32) for bag in bags]


def _size(bags: Sequence[Matrix]) -> float:
    return math.sqrt(np.mean([np.square(bag, dtype=np.float64).mean() for bag in bags]))


def _principal_directions(instances: Matrix, count: int) -> Matrix:
    # Encoders that end in a ReLU would otherwise all share the direction in which every feature is positive.
    centred = instances - instances.mean(axis=1, keepdims=True)
    return np.linalg.svd(centred, full_matrices=False).Vh[:count]


def _overlap(bags: Sequence[Matrix], directions: Matrix) -> float:
    """How much of a typical bag's own principal directions lies among `directions`, as a multiple of chance."""
    own = (_principal_directions(bag, _DIRECTIONS_OF_A_BAG) for bag in bags)
    shares = [np.square(rows @ directions.T).sum(axis=1).mean() for rows in own]
    return float(np.median(shares)) * directions.shape[1] / len(directions)
