"""What a MIL network is: a one-bag `nn.Module`, built by its config."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..config import Config
from .batches import Batch
from .objective import Objective, Streams
from .stack import Stack


@dataclass(frozen=True)
class Output:
    """What `forward(bag, mask)` returns. `bag` is (instances, features); `mask` is False on padding."""

    logits: Tensor
    """(classes,)"""
    embedding: Tensor
    """(width,)"""
    attention: Tensor | None = None
    """(heads, instances). Each row sums to 1 and is 0 on padding."""
    auxiliary_loss: Tensor | None = None
    """Added to the loss. A term that depends on the label is (classes,): its value for each label."""
    streams: Streams = ()
    """(weight, logits) pairs whose weighted losses take the place of the loss on `logits`."""


Gradient = Callable[[Batch, bool], Tensor | None]
"""Fills a stack's gradients from a batch. Returns each split's loss, at least if the flag asks for it."""


class NetworkConfig(Config):
    """A network's settings. A subclass has a `name` literal, and a line in the registry unless it is a user's own."""

    stackable: ClassVar[bool] = False
    """Whether `torch.func.vmap` can run the module, and padding leaves its output unchanged."""
    branch_per_class: ClassVar[bool] = False
    """Whether the rows of its attention belong to the classes. A heatmap averages other heads."""

    @property
    def reads_only_the_mean(self) -> bool:
        """Whether a bag's mean, as a bag of one instance, gives the same output as the bag."""
        return False

    @abstractmethod
    def build(self, features: int, classes: int) -> nn.Module:
        """A freshly initialised module whose `forward(bag, mask)` returns an `Output`."""

    def derived_gradient(self, stack: Stack, objective: Objective, dtype: torch.dtype) -> Gradient | None:
        """Optionally, a faster equal of autograd for this network."""
        return None
