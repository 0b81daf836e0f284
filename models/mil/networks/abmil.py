"""Attention-based MIL (Ilse et al. 2018)."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ..network import Output
from .abmil_gradient import AttentionGradient
from .pooling import Pooling, PoolingNetwork


class AttentionPooling(Pooling):
    gated: ClassVar[bool]
    gradient_type = AttentionGradient

    attention_width: int = Field(default=64, ge=1)
    """The width of the hidden layer that scores each instance for attention."""

    def build(self, features: int, classes: int) -> nn.Module:
        return AttentionNetwork(self, features, classes, branches=1)


class Abmil(AttentionPooling):
    """Attention-based MIL: a weighted mean of the instances, with weights from a small tanh network."""

    gated: ClassVar[bool] = False

    name: Literal["abmil"] = "abmil"


class GatedAbmil(AttentionPooling):
    """Attention-based MIL in which a sigmoid gate multiplies each tanh unit."""

    gated: ClassVar[bool] = True

    name: Literal["gated_abmil"] = "gated_abmil"


class AttentionNetwork(PoolingNetwork):
    def __init__(self, config: AttentionPooling, features: int, classes: int, branches: int) -> None:
        super().__init__(config, features, classes)
        self.gated = config.gated
        # The tanh units, then their gates.
        self.attend = nn.Linear(self.width, config.attention_width * (1 + config.gated))
        # The softmax would ignore a bias.
        self.score = nn.Linear(config.attention_width, branches, bias=False)

    def pool(self, hidden: Tensor, mask: Tensor) -> Output:
        return self.attend_by(self.scores(hidden), hidden, mask)

    def scores(self, hidden: Tensor) -> Tensor:
        """(branches, instances)"""
        units = self.attend(hidden)
        if self.gated:
            units, gates = units.chunk(2, dim=1)
            return self.score(units.tanh() * gates.sigmoid()).float().T
        return self.score(units.tanh()).float().T

    def attend_by(self, scores: Tensor, hidden: Tensor, mask: Tensor) -> Output:
        attention = scores.masked_fill(~mask, -torch.inf).softmax(dim=1)
        return self.classify(attention @ hidden, attention)
