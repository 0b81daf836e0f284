"""The optimiser's settings, and how bags and labels are presented to it."""

import math
from typing import Literal

from pydantic import Field

from ..config import Config
from ..precision import Precision
from .objective import LossForm

FINAL_LEARNING_RATE = 5e-6


class MilTraining(Config):
    epochs: int = Field(default=200, ge=1)
    """Passes over the training bags, one bag per step. The model is scored after the last."""
    learning_rate: float = Field(default=2e-4, gt=0)
    """Adam's rate in the first epoch. A cosine schedule takes it towards 5e-6."""
    weight_decay: float = Field(default=5e-3, ge=0)
    """The L2 term that is added to the gradient (coupled decay)."""
    precision: Precision = "auto"
    """The number format of training's matrix products. `auto` is bfloat16 where the hardware has it."""
    loss: LossForm = "binary_cross_entropy"
    """One-vs-rest binary cross-entropy, as in DSMIL's reference code, or softmax cross-entropy."""
    class_weighting: Literal["none", "balanced"] = "none"
    """`balanced` weights each bag by the inverse frequency of its class in the training part."""
    standardise: bool = False
    """Give each feature mean 0 and deviation 1 over the instances of the training part."""
    max_instances: int | None = Field(default=None, ge=1)
    """Train on at most this many instances of a bag, drawn afresh each epoch. Prediction uses them all."""
    weight_averaging: float = Field(default=0.0, ge=0, le=1)
    """The final weights are the mean over this share of the steps, the last ones. 0 keeps the last step's."""

    def learning_rate_at(self, epoch: int) -> float:
        final = min(FINAL_LEARNING_RATE, self.learning_rate)
        return final + (self.learning_rate - final) * (1 + math.cos(math.pi * epoch / self.epochs)) / 2
