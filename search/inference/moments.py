"""Each feature's mean and spread, which tell encoders apart where files do not name them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data_io.dataset import Dataset, Indices

_MOST_BAGS, _MOST_INSTANCES = 256, 256
# How far another hospital or organ may move the features, in the training cohort's own terms.
_LEAST_SHARE_OF_CORRELATION = 0.4
_STANDARD_ERRORS = 3
_LARGEST_CHANGE_OF_SIZE = 4


@dataclass(frozen=True)
class FeatureMoments:
    means: list[float]
    size: float
    """The root mean square of all values."""
    spread_of_bags: float
    """The typical deviation of a bag's mean from the cohort's."""

    @classmethod
    def of(cls, dataset: Dataset, items: Indices) -> Self:
        """From an even sample, so that it costs little on any cohort."""
        means, squares = [], []
        for item in items[:: math.ceil(len(items) / _MOST_BAGS)].tolist():
            bag = dataset.array(item)
            sample = bag[:: math.ceil(len(bag) / _MOST_INSTANCES)].astype(np.float64)
            means.append(sample.mean(axis=0))
            squares.append((sample**2).mean())
        return cls(
            np.array(means).mean(axis=0).tolist(), math.sqrt(np.mean(squares)), math.sqrt(np.var(means, axis=0).mean())
        )

    def mismatch(self, other: Self) -> str | None:
        """Why `other` cannot be from the same encoder, if it cannot.

        An encoder gives each feature a level of its own, which outlasts a change of hospital or organ. Another
        encoder's levels are unrelated to these. Where the levels hardly differ, they prove nothing.
        """
        if max(self.size, other.size) > _LARGEST_CHANGE_OF_SIZE * min(self.size, other.size):
            return f"its values are about {other.size:.3g} in size, against {self.size:.3g}"
        ours, theirs = (np.array(means) - np.mean(means) for means in (self.means, other.means))
        # What one slide of the training cohort would reach.
        expected = math.sqrt(ours.var() / max(ours.var() + self.spread_of_bags**2, 1e-30))
        correlation = float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1e-30))
        is_beyond_chance = expected - correlation > _STANDARD_ERRORS / math.sqrt(len(ours))
        if is_beyond_chance and correlation < _LEAST_SHARE_OF_CORRELATION * expected and expected > 0.5:
            return (
                f"its features' means correlate at {correlation:.2f} with the training ones, not about {expected:.2f}"
            )
        return None
