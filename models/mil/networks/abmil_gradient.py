"""The derived gradient of attention pooling, plain or gated, with one branch or one per class."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, bmm

from ..batches import Batch
from ..layers import for_thin_products, tanh, thin_product, through_softmax, through_tanh_
from .pooling_gradient import EMBED, Pooled, PoolingGradient

ATTEND = "attend"


class SideLoss(NamedTuple):
    """A loss on linear scores of the instances. Its derivative by the instances is `d_scores.mT @ weight`."""

    d_scores: Tensor
    weight: Tensor
    value: Callable[[], Tensor]


class AttentionGradient(PoolingGradient):
    dense_layers = (EMBED, ATTEND)

    def side_loss(self, scores: Tensor, thin_hidden: Tensor, batch: Batch) -> SideLoss | None:
        """Fill the gradients of a second loss, if there is one."""
        return None

    def pool(self, hidden: Tensor, batch: Batch) -> Pooled:
        score_weight = self.weights["score.weight"]
        gated = self.weights[f"{ATTEND}.bias"].shape[1] > score_weight.shape[2]
        units, through_units = self._gated_units(hidden) if gated else self._plain_units(hidden)
        thin_hidden = for_thin_products(hidden)
        scores = thin_product(score_weight, units.mT)
        attention = torch.where(batch.mask.unsqueeze(1), scores, -torch.inf).softmax(dim=2)
        side = self.side_loss(scores, thin_hidden, batch)

        def backward(d_pooled: Tensor) -> Tensor | None:
            d_scores = through_softmax(thin_product(d_pooled, thin_hidden.mT), attention).to(units.dtype)
            self.gradients["score.weight"].copy_(bmm(d_scores, units))
            d_units = through_units(bmm(d_scores.mT, score_weight.to(units.dtype))).to(hidden.dtype)
            self.layers.fill_gradients(ATTEND, d_units, hidden)
            if not self.embeds:
                return None
            left, right = attention, d_pooled
            if side is not None:
                left, right = torch.cat([left, side.d_scores], dim=1), torch.cat([right, side.weight], dim=1)
            return self.layers.backward(ATTEND, d_units).baddbmm_(left.mT.to(hidden.dtype), right.to(hidden.dtype))

        return Pooled(thin_product(attention, thin_hidden), backward, side.value if side else None)

    def _plain_units(self, hidden: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The units, and the way from their derivative to that of the layer's affine outputs."""
        units = for_thin_products(self.layers.forward(ATTEND, hidden, "tanh"))
        return units, lambda d_units: through_tanh_(d_units, units)

    def _gated_units(self, hidden: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        both = for_thin_products(self.layers.forward(ATTEND, hidden, "none"))
        units, gates = both.chunk(2, dim=2)
        units, gates = tanh(units), gates.sigmoid()

        def backward(d_gated: Tensor) -> Tensor:
            d_units, d_gates = both.chunk(2, dim=2)
            torch.ops.aten.tanh_backward.grad_input(d_gated * gates, units, grad_input=d_units)
            torch.ops.aten.sigmoid_backward.grad_input(d_gated.mul_(units), gates, grad_input=d_gates)
            return both

        return units * gates, backward
