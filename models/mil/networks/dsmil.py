"""Dual-stream MIL (Li et al. 2021)."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ..network import Gradient, NetworkConfig, Output
from ..objective import Objective
from ..stack import Stack
from .dsmil_gradient import DsmilGradient


class Dsmil(NetworkConfig):
    """Dual-stream MIL: the best-scoring instance, and attention to the instances that resemble it."""

    stackable: ClassVar[bool] = True
    branch_per_class: ClassVar[bool] = True

    name: Literal["dsmil"] = "dsmil"
    query: Literal["mlp", "linear"] = "mlp"
    """The map from an instance to its query: two layers with ReLU and tanh, or one affine map."""
    width: int = Field(default=128, ge=1)
    """The width of the query, and of its hidden layer."""
    instance_weight: float = Field(default=0.5, ge=0, le=1)
    """The instance stream's share of the loss and of the logits. The embedding stream has the rest."""

    def ignored(self) -> dict[str, str]:
        if self.instance_weight == 1:
            return dict.fromkeys(("query", "width"), "an instance_weight of 1 leaves out the embedding stream")
        return {}

    def build(self, features: int, classes: int) -> nn.Module:
        return DsmilNetwork(self, features, classes)

    def derived_gradient(self, stack: Stack, objective: Objective, dtype: torch.dtype) -> Gradient:
        return DsmilGradient(stack, objective, dtype, self.instance_weight)


class DsmilNetwork(nn.Module):
    def __init__(self, config: Dsmil, features: int, classes: int) -> None:
        super().__init__()
        self.instance_weight = config.instance_weight
        # Without a loss of its own, weight decay alone would shrink this map to noise.
        self.instance = nn.Linear(features, classes).requires_grad_(self.instance_weight > 0)
        if self.instance_weight < 1:
            self.query = nn.Sequential(nn.Linear(features, config.width))
            if config.query == "mlp":
                self.query.extend([nn.ReLU(), nn.Linear(config.width, config.width), nn.Tanh()])
            self.head = nn.Linear(classes * features, classes)

    def forward(self, bag: Tensor, mask: Tensor) -> Output:
        instance_logits, critical = self.instance(bag).float().T.masked_fill(~mask, -torch.inf).max(dim=1)
        if self.instance_weight == 1:
            return Output(instance_logits, bag[critical].flatten())

        queries = self.query(bag)
        similarity = (queries[critical] @ queries.T).float() / queries.shape[1] ** 0.5
        attention = similarity.masked_fill(~mask, -torch.inf).softmax(dim=1)
        embedding = (attention @ bag).flatten()
        bag_logits = self.head(embedding).float()
        return Output(
            logits=bag_logits.lerp(instance_logits, self.instance_weight),
            embedding=embedding,
            attention=attention,
            streams=((self.instance_weight, instance_logits), (1 - self.instance_weight, bag_logits)),
        )
