"""Networks from outside the registry, which the trainer must take as they are."""

from typing import ClassVar

import torch
from torch import nn

from histotune.models.mil.network import NetworkConfig, Output
from histotune.models.mil.networks.dsmil import Dsmil


class AutogradDsmil(Dsmil):
    def derived_gradient(self, stack, objective, dtype):
        return None


class WithDropout(NetworkConfig):
    stackable: ClassVar[bool] = True
    rate: float = 0.5
    pull: float = 0.1

    def build(self, features, classes):
        return AttentionPooling(features, classes, self)


class AttentionPooling(nn.Module):
    def __init__(self, features, classes, config):
        super().__init__()
        self.pull = config.pull
        self.encode = nn.Sequential(nn.Linear(features, 16), nn.Tanh(), nn.Dropout(config.rate))
        self.score = nn.Linear(16, 1, bias=False)
        self.head = nn.Linear(16, classes)

    def forward(self, bag, mask):
        hidden = self.encode(bag)
        attention = self.score(hidden).T.float().masked_fill(~mask, -torch.inf).softmax(dim=1)
        embedding = (attention @ hidden)[0]
        return Output(self.head(embedding), embedding, attention, self.pull * embedding.square().sum())


class Unstackable(NetworkConfig):
    def build(self, features, classes):
        return AboveMedianPooling(features, classes)


class AboveMedianPooling(nn.Module):
    """Branches on its data, ignores the mask, updates a buffer and draws from the global generator."""

    def __init__(self, features, classes):
        super().__init__()
        self.head = nn.Linear(features, classes)
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, bag, mask):
        assert mask.all()
        norms = bag.norm(dim=1)
        if (norms > norms.median()).any():
            bag = bag[norms > norms.median()]
        embedding = bag.mean(dim=0)
        if self.training:
            self.steps += 1
            embedding = embedding + 0.1 * torch.randn_like(embedding)
        return Output(self.head(embedding), embedding)
