"""Networks that embed each instance, pool the bag and classify the result. Here are the two without attention."""

from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ..network import Gradient, NetworkConfig, Output
from ..objective import Objective
from ..stack import Stack
from .pooling_gradient import MaxGradient, MeanGradient, PoolingGradient


class Pooling(NetworkConfig):
    stackable: ClassVar[bool] = True
    gradient_type: ClassVar[type[PoolingGradient]]

    width: int = Field(default=128, ge=0)
    """The width of the layer (affine, then ReLU) that embeds each instance. 0 pools the features themselves."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """The chance that a unit of an instance's embedding is dropped in training."""

    def ignored(self) -> dict[str, str]:
        return {"dropout": "a width of 0 leaves out the layer that it acts on"} if self.width == 0 else {}

    def derived_gradient(self, stack: Stack, objective: Objective, dtype: torch.dtype) -> Gradient | None:
        return self.gradient_type(stack, objective, dtype, self.dropout)


class MeanPooling(Pooling):
    """A linear classifier on the mean of the instances."""

    gradient_type = MeanGradient

    name: Literal["mean_pooling"] = "mean_pooling"
    width: int = Field(default=0, ge=0)
    """The width of the layer (affine, then ReLU) that embeds each instance. 0 gives logistic regression on the mean."""

    @property
    def reads_only_the_mean(self) -> bool:
        return self.width == 0

    def build(self, features: int, classes: int) -> nn.Module:
        return MeanNetwork(self, features, classes)


class MaxPooling(Pooling):
    """A linear classifier on each unit's maximum over the instances."""

    gradient_type = MaxGradient

    name: Literal["max_pooling"] = "max_pooling"

    def build(self, features: int, classes: int) -> nn.Module:
        return MaxNetwork(self, features, classes)


class PoolingNetwork(nn.Module):
    def __init__(self, config: Pooling, features: int, classes: int) -> None:
        super().__init__()
        self.width = config.width or features
        self.head = nn.Linear(self.width, classes)
        self.embed = nn.Sequential()
        if config.width:
            self.embed.extend([nn.Linear(features, config.width), nn.ReLU(), nn.Dropout(config.dropout)])

    def forward(self, bag: Tensor, mask: Tensor) -> Output:
        return self.pool(self.embed(bag), mask)

    @abstractmethod
    def pool(self, hidden: Tensor, mask: Tensor) -> Output: ...

    def classify(self, pooled: Tensor, attention: Tensor | None = None) -> Output:
        """`pooled` has one row for all classes, or a row for each."""
        return Output((pooled * self.head.weight).sum(dim=1) + self.head.bias, pooled.flatten(), attention)


class MeanNetwork(PoolingNetwork):
    def pool(self, hidden: Tensor, mask: Tensor) -> Output:
        return self.classify((mask / mask.sum()).unsqueeze(0) @ hidden)


class MaxNetwork(PoolingNetwork):
    def pool(self, hidden: Tensor, mask: Tensor) -> Output:
        return self.classify(hidden.masked_fill(~mask.unsqueeze(1), -torch.inf).amax(dim=0, keepdim=True))
