"""A user's own network and augmentation."""

from typing import Literal

import torch
from torch import nn

from histotune.models.mil import AugmentationConfig, NetworkConfig, Output


class TopMean(NetworkConfig):
    """The mean of each class's highest instance scores."""

    name: Literal["top_mean"] = "top_mean"
    k: int = 3
    """How many instances count."""

    def build(self, features, classes):
        return TopMeanNetwork(features, classes, self.k)


class TopMeanNetwork(nn.Module):
    def __init__(self, features, classes, k):
        super().__init__()
        self.score, self.k = nn.Linear(features, classes), k

    def forward(self, bag, mask):
        highest = self.score(bag).topk(min(self.k, len(bag)), dim=0).values
        return Output(logits=highest.mean(dim=0), embedding=bag.mean(dim=0))


class Thinning(AugmentationConfig):
    """Drops random instances, and shifts the rest by one random vector."""

    name: Literal["thinning"] = "thinning"
    keep: float = 0.7
    """The chance that an instance stays. The first always does."""
    shift: float = 0.1
    """The deviation of the shift."""

    def build(self, features):
        return ThinningModule(self.keep, self.shift)


class ThinningModule(nn.Module):
    def __init__(self, keep, shift):
        super().__init__()
        self.keep, self.shift = keep, shift

    def forward(self, bag):
        kept = torch.rand_like(bag[:, 0]) < self.keep
        kept[0] = True
        return bag[kept] + self.shift * torch.randn_like(bag[0])
