"""What the MixUp augmentations share."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from ..part import TrainingPart
from ..plan import Augmentation, FormulaInputs, Rows


class Mixup(Augmentation):
    concentration: float = Field(default=1.0, gt=0)
    """The mixing weight is Beta(concentration, concentration): uniform at 1, nearer 0 or 1 below that."""

    def weights(self, count: int, part: TrainingPart) -> NDArray[np.float64]:
        if self.concentration == 1:  # The same distribution, many times faster.
            return part.random.random(count)
        return part.random.beta(self.concentration, self.concentration, count)


def mix(first: Rows, second: Rows, second_share: Rows | NDArray[np.float64]) -> Rows:
    """Interpolate, with one share per instance (an array) or one per instance and feature (`Rows`)."""
    return Rows(_interpolate, (first, second, second_share))


def _interpolate(source: FormulaInputs, first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    return first.lerp_(second, share.view(*first.shape[:2], -1).to(first.dtype))
