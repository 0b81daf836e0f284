"""Loss terms that both tasks share. Logits and soft targets are (..., classes)."""

import torch
from torch import Tensor

_MMCE_KERNEL_WIDTH = 0.4


def smooth_labels(targets: Tensor, smoothing: float) -> Tensor:
    """Spread the share `smoothing` of the target's mass evenly over all classes."""
    return targets * (1 - smoothing) + smoothing / targets.shape[-1]


def entropy(logits: Tensor) -> Tensor:
    """The entropy of each prediction, in nats."""
    log_probabilities = torch.log_softmax(logits, dim=-1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=-1)


def pairwise_kl(logits: Tensor) -> Tensor:
    """The mean KL divergence over items and ordered pairs of heads. `logits` is (heads, items, classes)."""
    heads = len(logits)
    log_probabilities = torch.log_softmax(logits, dim=-1)
    log_ratios = log_probabilities[:, None] - log_probabilities[None, :]
    divergences = (log_probabilities.exp()[:, None] * log_ratios).sum(dim=-1)
    return divergences.sum(dim=(0, 1)).mean() / (heads * (heads - 1))


def mmce(logits: Tensor, targets: Tensor) -> Tensor:
    """A batch's maximum mean calibration error (Kumar et al. 2018), with a Laplacian kernel."""
    confidence, gap = _confidence_and_gap(logits, targets)
    kernel = torch.exp(-(confidence[..., :, None] - confidence[..., None, :]).abs() / _MMCE_KERNEL_WIDTH)
    squared = (gap[..., :, None] * gap[..., None, :] * kernel).mean(dim=(-2, -1))
    # The root's slope is infinite at 0, which a batch of sure and right predictions reaches.
    return squared.clamp_min(1e-12).sqrt()


def dca(logits: Tensor, targets: Tensor) -> Tensor:
    """The difference between a batch's mean confidence and its accuracy (Liang et al. 2020)."""
    _, gap = _confidence_and_gap(logits, targets)
    return gap.mean(dim=-1).abs()


def _confidence_and_gap(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """A prediction counts as right to the extent that the soft target holds its class."""
    confidence, predicted = torch.softmax(logits, dim=-1).max(dim=-1)
    return confidence, targets.gather(-1, predicted[..., None])[..., 0] - confidence
