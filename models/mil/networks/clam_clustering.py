"""CLAM's instance clustering loss.

Each class has a binary classifier of instances, which is trained on three groups: in a bag of its class, the most
attended instances as positives and the least attended as negatives; in other bags, the most attended as negatives.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


class Margins(NamedTuple):
    """Tensors over (..., classes, groups, instances of a group)."""

    violations: Tensor
    """One, less the score in the direction of the instance's label."""
    shares: Tensor
    """Each instance's share of its group. 0 where the bag is too short to fill the group."""
    positions: Tensor
    """Each instance's place in the bag, with the groups end to end."""


class Clustering(nn.Module):
    """`margins` and `losses` also take a leading axis over splits."""

    def __init__(self, width: int, classes: int, weight: float, instances: int, subtyping: bool) -> None:
        super().__init__()
        # The smooth SVM loss of two scores depends on their difference alone, so one score does.
        self.classify = nn.Linear(width, classes)
        self.instances = instances
        own = torch.eye(classes)
        groups = torch.stack([own / 2, own / 2, (1 - own) * subtyping], dim=2) * weight / (classes if subtyping else 1)
        self.group_weights = nn.Buffer(groups.flatten(1), persistent=False)  # A row per label.
        self.ends = nn.Buffer(torch.tensor([[1.0], [-1.0], [1.0]]), persistent=False)
        self.labels = nn.Buffer(torch.tensor([[1.0], [-1.0], [-1.0]]), persistent=False)

    def forward(self, attention_scores: Tensor, hidden: Tensor, mask: Tensor) -> Tensor:
        return self.losses(self.margins(attention_scores.detach(), self.classify(hidden).float().T, mask))

    def margins(self, attention_scores: Tensor, instance_scores: Tensor, mask: Tensor) -> Margins:
        mask = mask[..., None, None, :]
        size = min(self.instances, mask.shape[-1])
        ranked = torch.where(mask, attention_scores.unsqueeze(-2) * self.ends, -torch.inf)
        positions = ranked.topk(size).indices.flatten(-2).expand(*instance_scores.shape[:-1], -1)
        scores = instance_scores.gather(-1, positions).unflatten(-1, (-1, size))
        # No instance is both among the most attended and among the least.
        filled = torch.arange(2, 2 * size + 1, 2, device=mask.device) <= mask.sum(dim=-1, keepdim=True)
        return Margins(1 - scores * self.labels, filled / filled.sum(dim=-1, keepdim=True).clamp(min=1), positions)

    def losses(self, margins: Margins) -> Tensor:
        """The loss under each label. Softplus is the smooth SVM loss at a margin and a temperature of 1."""
        groups = (softplus(margins.violations) * margins.shares).sum(dim=-1).flatten(-2)
        return (groups.unsqueeze(-2) * self.group_weights).sum(dim=-1)
