"""One split's training items: their labels, their statistics and their random stream."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import nn

from ...data_io.dataset import Indices
from ..task import Split
from .store import BagStore, Moments

# Separate streams of one seed.
_SPLIT_STREAM, _RANK_STREAM = 0, 1


class TrainingPart:
    """Bags are addressed by their position in the split's training items."""

    def __init__(self, store: BagStore, split: Split, seed: int) -> None:
        self.store = store
        self.items = np.asarray(split.train)
        self.labels = store.dataset.labels[self.items]
        self.lengths = store.lengths[self.items]
        self.starts = store.starts[self.items]
        self.classes = len(store.dataset.classes)
        self.random = np.random.default_rng([seed, split.number, _SPLIT_STREAM])
        self.torch_seed = int(self.random.integers(2**63))
        self.modules: dict[int, nn.Module] = {}
        """This split's own module for each augmentation that has one, by the `id` of its config."""

    def epoch(self, ranks: Indices) -> Indices:
        """Every bag once, and redrawn ones up to the epoch's size, visited by their rank in length.

        `ranks` is a uniform permutation, so the order is uniform too. Splits that share it meet bags of
        like length at each step, and so need hardly any padding.
        """
        rounds = -(-len(ranks) // len(self.items))
        bags = np.concatenate([self.random.permutation(len(self.items)) for _ in range(rounds)])[: len(ranks)]
        return bags[np.argsort(self.lengths[bags], kind="stable")[ranks]]

    def one_hot(self, bags: Indices) -> NDArray[np.float64]:
        return np.eye(self.classes)[self.labels[bags]]

    @cached_property
    def class_sizes(self) -> Indices:
        return np.bincount(self.labels, minlength=self.classes)

    @cached_property
    def balanced_weights(self) -> NDArray[np.float64]:
        """A weight per class, whose mean over the bags is 1."""
        return len(self.items) / np.count_nonzero(self.class_sizes) / np.maximum(self.class_sizes, 1)

    @cached_property
    def moments(self) -> Moments:
        return self.store.moments(self.items)

    @cached_property
    def standardiser(self) -> NDArray[np.float32]:
        """Two rows: what to subtract from each feature, and what to multiply it by then."""
        mean, deviation = self.moments
        constant = deviation <= np.finfo(np.float32).eps * np.abs(mean) + np.finfo(np.float32).tiny
        return np.stack([mean, 1 / np.where(constant, 1, deviation)]).astype(np.float32)


def shared_ranks(seed: int, epoch: int, epoch_size: int) -> Indices:
    """The order in which all splits visit their length ranks in this epoch."""
    return np.random.default_rng([seed, epoch, _RANK_STREAM]).permutation(epoch_size)
