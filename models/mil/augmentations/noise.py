"""Gaussian noise on the features."""

from dataclasses import replace
from typing import Literal

from pydantic import Field
from torch import Tensor

from ..part import TrainingPart
from ..plan import Augmentation, Bags, FormulaInputs, Rows
from ..random_table import RandomTable


class Noise(Augmentation):
    """Gaussian noise, drawn for each instance and feature."""

    name: Literal["noise"] = "noise"
    sigma: float = Field(default=0.1, ge=0)
    """The noise's standard deviation, as a multiple of the feature's own over the training part."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        noise = RandomTable("normal", (0, 1)).draw(int(bags.lengths.sum()), part)
        return replace(bags, rows=Rows(self._add, (bags.rows, noise)))

    def _add(self, source: FormulaInputs, features: Tensor, noise: Tensor) -> Tensor:
        return features.addcmul_(noise, source.deviation, value=self.sigma)
