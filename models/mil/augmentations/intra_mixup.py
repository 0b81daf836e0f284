"""Intra-MixUp (Gadermayr et al. 2023): interpolation within a slide."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from ..part import TrainingPart
from ..plan import Bags
from ..random_table import RandomTable
from .mixup import Mixup, mix


class IntraMixup(Mixup):
    """Replaces each instance of a bag with a mix of two random instances of that bag."""

    name: Literal["intra_mixup"] = "intra_mixup"
    alpha: Literal["linear", "multilinear"] = "multilinear"
    """One mixing weight per new instance (`linear`), or one per new instance and feature."""
    beta: float = Field(default=0.5, ge=0, le=1)
    """The chance that a bag is mixed. Otherwise it is left as it is."""

    def ignored(self) -> dict[str, str]:
        return dict.fromkeys(("alpha", "concentration"), "a beta of 0 mixes no bag") if self.beta == 0 else {}

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        if self.beta == 0:
            return bags
        mixed, starts, lengths = (
            np.repeat(values, bags.lengths)
            for values in (part.random.random(len(bags.lengths)) < self.beta, bags.starts, bags.lengths)
        )
        count = len(mixed)
        pairs = starts + (part.random.random((2, count)) * lengths).astype(np.int64)
        # A bag that is left alone mixes each instance with itself, so that all splits share one formula.
        first, second = np.where(mixed, pairs, np.arange(count))
        if self.alpha == "linear":
            shares = self.weights(count, part)
        else:
            shares = RandomTable("beta", (self.concentration, self.concentration)).draw(count, part)
        return replace(bags, rows=mix(bags.rows.take(first), bags.rows.take(second), shares))
