"""Training on a random subset of each bag."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..part import TrainingPart
from ..plan import Augmentation, Bags


class Sampling(Augmentation):
    """A fixed share of each bag's instances, drawn without replacement."""

    name: Literal["sampling"] = "sampling"
    q: float = Field(default=0.5, gt=0, le=1)
    """The share of instances that is kept. At least one always is."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        return _keep(self.q, bags, part)


class SelectiveSampling(Augmentation):
    """A random share of each bag's instances, drawn without replacement."""

    name: Literal["selective_sampling"] = "selective_sampling"
    q: float = Field(default=0.5, gt=0, le=1)
    """The least share of instances that is kept. Each bag's share is uniform between this and 1."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        return _keep(part.random.uniform(self.q, 1, len(bags.lengths)), bags, part)


def _keep(share: float | NDArray[np.float64], bags: Bags, part: TrainingPart) -> Bags:
    sizes = np.rint(share * bags.lengths).astype(np.int64).clip(min=1)
    return bags.subsample(sizes, part.random)
