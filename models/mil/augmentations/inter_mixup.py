"""Inter-MixUp (Gadermayr et al. 2023): interpolation between slides."""

from typing import Literal

import numpy as np

from ....data_io.dataset import Indices
from ..part import TrainingPart
from ..plan import Bags, Rows, resample
from .mixup import Mixup, mix


class InterMixup(Mixup):
    """Mixes each bag, instance by instance and with one weight, with a random training bag."""

    name: Literal["inter_mixup"] = "inter_mixup"
    pairs: Literal["same_class", "any_class"] = "same_class"
    """Where the partner comes from: the bag's class (the paper's V1), or any, mixing the labels too (V2)."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        partners = self._partners(bags, part)
        partner_rows = resample(part.starts[partners], part.lengths[partners], bags.lengths, part.random)
        shares = self.weights(len(partners), part)
        rows = mix(bags.rows, Rows.stored(partner_rows), np.repeat(shares, bags.lengths))
        targets = bags.targets + shares[:, None] * (part.one_hot(partners) - bags.targets)
        return Bags(rows, bags.lengths, targets)

    def _partners(self, bags: Bags, part: TrainingPart) -> Indices:
        if self.pairs == "any_class":
            return part.random.integers(len(part.items), size=len(bags.lengths))
        labels = bags.targets.argmax(axis=1)
        class_starts = np.cumsum(part.class_sizes) - part.class_sizes
        by_class = np.argsort(part.labels, kind="stable")
        return by_class[class_starts[labels] + part.random.integers(part.class_sizes[labels])]
