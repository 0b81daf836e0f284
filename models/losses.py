"""Loss terms that both tasks share. Logits and soft targets are (..., classes)."""

import torch
from torch import Tensor


def smooth_labels(targets: Tensor, smoothing: float) -> Tensor:
    """Spread the share `smoothing` of the target's mass evenly over all classes."""
    return targets * (1 - smoothing) + smoothing / targets.shape[-1]


def entropy(logits: Tensor) -> Tensor:
    """The entropy of each prediction, in nats."""
    log_probabilities = torch.log_softmax(logits, dim=-1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=-1)
