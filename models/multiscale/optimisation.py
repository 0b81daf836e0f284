"""The training settings, and the optimiser and schedule that they build."""

import math
from typing import Literal

import torch
from pydantic import Field

from ..config import Config
from ..precision import Precision
from .network import Network


class MultiscaleTraining(Config):
    """The optimiser, its rate and the batch size default to the paper's."""

    epochs: int = Field(default=10, ge=1)
    """Passes over the training part. The model is scored after the last."""
    batch_size: int = Field(default=128, ge=2)
    """The most images in a step. An epoch is divided into batches that are as equal as can be."""
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    """`adamw` decouples the weight decay from the gradient."""
    learning_rate: float = Field(default=1e-4, gt=0)
    """The backbone's peak learning rate."""
    head_rate_factor: float = Field(default=1.0, gt=0)
    """The heads' learning rate as a multiple of `learning_rate`."""
    weight_decay: float = Field(default=0.0, ge=0)
    """Applied to matrices and kernels, not to biases and norms."""
    beta1: float = Field(default=0.9, ge=0, lt=1)
    """The decay of Adam's mean gradient, or SGD's momentum."""
    beta2: float = Field(default=0.999, ge=0, lt=1)
    """The decay of Adam's mean squared gradient."""
    schedule: Literal["constant", "cosine"] = "constant"
    """How the rate changes after the warm-up, step by step. `cosine` falls to 0."""
    warmup: float = Field(default=0.0, ge=0, lt=1)
    """The share of all steps over which the rate rises linearly to its peak."""
    precision: Precision = "auto"
    """The format of the backbone's products. `auto` takes bfloat16 where the hardware has it."""
    memory_gb: float = Field(default=8.0, gt=0)
    """The memory to plan a trial for, and its least share of a GPU. It affects the speed, not the result."""

    def ignored(self) -> dict[str, str]:
        return {"beta2": "SGD keeps no squared gradients"} if self.optimiser == "sgd" else {}

    def build_optimiser(self, network: Network) -> torch.optim.Optimizer:
        groups = [
            {
                "params": parameters,
                "lr": self.learning_rate * factor,
                "weight_decay": self.weight_decay * decays,
            }
            for part, factor in ((network.backbone.trunk, 1.0), (network.heads, self.head_rate_factor))
            for decays in (True, False)
            if (parameters := [p for p in part.parameters() if p.requires_grad and (p.ndim > 1) == decays])
        ]
        if self.optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=self.beta1, fused=True)
        adam = torch.optim.AdamW if self.optimiser == "adamw" else torch.optim.Adam
        return adam(groups, betas=(self.beta1, self.beta2), fused=True)

    def rate_share(self, step: int, steps: int) -> float:
        """The share of the peak rate at `step`, counted from 0."""
        rising = int(self.warmup * steps)
        if step < rising:
            return (step + 1) / (rising + 1)
        if self.schedule == "constant":
            return 1.0
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
