"""The derived gradient of CLAM's clustering loss, beside that of its attention."""

import torch
from torch import Tensor

from ..batches import Batch
from ..layers import thin_product
from .abmil_gradient import AttentionGradient, SideLoss
from .clam_clustering import Clustering

_WEIGHT, _BIAS = "clustering.classify.weight", "clustering.classify.bias"


class ClamGradient(AttentionGradient):
    def side_loss(self, scores: Tensor, thin_hidden: Tensor, batch: Batch) -> SideLoss | None:
        clustering = self.module.clustering
        if not isinstance(clustering, Clustering):
            return None
        weight = self.weights[_WEIGHT]
        instance_scores = thin_product(weight, thin_hidden.mT).add_(self.weights[_BIAS].unsqueeze(2))
        margins = clustering.margins(scores, instance_scores, batch.mask)
        group_weights = (batch.targets @ clustering.group_weights).view(*batch.targets.shape, -1, 1)
        d_violations = margins.violations.sigmoid().mul_(margins.shares).mul_(group_weights)
        d_chosen = d_violations.mul_(-clustering.labels).flatten(2)
        d_scores = torch.zeros_like(instance_scores).scatter_add_(2, margins.positions, d_chosen)
        torch.sum(d_chosen, dim=2, out=self.gradients[_BIAS])
        self.gradients[_WEIGHT].copy_(thin_product(d_scores, thin_hidden))
        return SideLoss(d_scores, weight, lambda: (clustering.losses(margins) * batch.targets).sum(dim=1))
