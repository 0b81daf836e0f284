"""Dropout on the features."""

from dataclasses import replace
from typing import Literal

from pydantic import Field
from torch import Tensor

from ..dropout import keep_table
from ..part import TrainingPart
from ..plan import Augmentation, Bags, FormulaInputs, Rows


class FeatureDropout(Augmentation):
    """Sets random features of each instance to their training mean, and stretches the others about theirs."""

    name: Literal["feature_dropout"] = "feature_dropout"
    rate: float = Field(default=0.1, ge=0, lt=1)
    """The chance that a feature of an instance is dropped."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        factors = keep_table(self.rate).draw(int(bags.lengths.sum()), part)
        return replace(bags, rows=Rows(_drop, (bags.rows, factors)))


def _drop(source: FormulaInputs, features: Tensor, factors: Tensor) -> Tensor:
    # Zero would be an outlier for a feature that lies far from it, all the more once it is standardised.
    return features.sub_(source.mean).mul_(factors).add_(source.mean)
