"""Pseudo-bag MixUp (Liu et al. 2024)."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ....data_io.dataset import Indices
from ..part import TrainingPart
from ..plan import Bags, ranges
from .mixup import Mixup, mix
from .phenotypes import phenotypes_of


class Psemix(Mixup):
    """Divides two bags into pseudo-bags, and swaps some of the first's for the second's. The labels mix in step."""

    name: Literal["psemix"] = "psemix"
    pseudo_bags: int = Field(default=30, ge=2)
    """How many pseudo-bags a bag is divided into. Fewer, if either bag of the pair has fewer instances."""
    phenotypes: int = Field(default=8, ge=1, le=255)
    """The number of clusters in a bag. Each is spread evenly over the pseudo-bags; 1 divides at random."""
    mix_chance: float = Field(default=0.8, ge=0, le=1)
    """The chance that the partner's pseudo-bags are added. Otherwise the bag only loses some, and keeps its label."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        count, random = len(bags.lengths), part.random
        partners = Bags.stored(part, random.integers(len(part.items), size=count))
        pieces = np.minimum(bags.lengths, partners.lengths).clip(max=self.pseudo_bags)
        is_mixed = random.random(count) < self.mix_chance
        kept = (self.weights(count, part) * (pieces + 1)).astype(np.int64).clip(~is_mixed, pieces)
        added = (pieces - kept) * is_mixed
        own, own_bags = self._choose(bags, pieces, kept, part)
        other, other_bags = self._choose(partners, pieces, added, part)

        bag_of = np.concatenate([own_bags, other_bags])
        is_other = np.arange(len(bag_of)) >= len(own)
        # Earlier augmentations may have given the two sides different formulas, so each row selects one of both.
        first = bags.rows.take(np.concatenate([own, bags.starts[other_bags]]))
        second = partners.rows.take(np.concatenate([partners.starts[own_bags], other]))
        rows = mix(first, second, is_other.astype(np.float64)).take(np.argsort(bag_of, kind="stable"))
        targets = bags.targets + (added / pieces)[:, None] * (partners.targets - bags.targets)
        return Bags(rows, np.bincount(bag_of, minlength=count), targets)

    def _choose(self, bags: Bags, pieces: Indices, chosen: Indices, part: TrainingPart) -> tuple[Indices, Indices]:
        """The instances of `chosen` random pseudo-bags of each bag's `pieces`: their positions, and their bags."""
        bag_of = np.repeat(np.arange(len(pieces)), bags.lengths)
        phenotypes = phenotypes_of(bags.rows.origins, part.store, self.phenotypes)
        order = _shuffled_within(bag_of * self.phenotypes + phenotypes, part.random)
        # Each phenotype's instances go to the pseudo-bags in turn, so that all get an equal share.
        dealt_to = ranges(np.zeros_like(pieces), bags.lengths) % pieces[bag_of]
        first_piece = np.cumsum(pieces) - pieces
        ranks = _shuffled_within(np.repeat(np.arange(len(pieces)), pieces), part.random)
        is_chosen = ranks[first_piece[bag_of] + dealt_to] < (first_piece + chosen)[bag_of]
        return np.sort(order[is_chosen]), bag_of[is_chosen]


def _shuffled_within(groups: NDArray[np.int64], random: np.random.Generator) -> Indices:
    """Positions by group, in random order within each."""
    return np.argsort(groups + random.random(len(groups)) / 2)
