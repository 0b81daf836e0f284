"""The gradient of the pooling networks for a whole stack, derived by hand. The tests hold it equal to autograd's.

Tensors have a leading axis over the splits, and `d_x` is the loss's derivative by `x`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, bmm

from ..batches import Batch
from ..dropout import dropout_factors
from ..layers import CastLayers, as_integers, for_thin_products, thin_product, through_relu_
from ..objective import Objective
from ..stack import Stack

EMBED = "embed.0"


class Pooled(NamedTuple):
    values: Tensor
    """(splits, 1 or classes, width), in float32."""
    backward: Callable[[Tensor], Tensor | None]
    """From the derivative by `values`, fills the pooling's gradients and gives the derivative by an embedding."""
    auxiliary_loss: Callable[[], Tensor] | None = None


class PoolingGradient(ABC):
    """The embedding and the head. A subclass has the pooling between them."""

    dense_layers: tuple[str, ...] = (EMBED,)

    def __init__(self, stack: Stack, objective: Objective, dtype: torch.dtype, dropout: float) -> None:
        self.module = stack.modules[0]
        self.weights, self.gradients = stack.tensors, stack.gradients
        self.layers = CastLayers(stack, dtype, self.dense_layers)
        self.embeds = f"{EMBED}.weight" in stack.tensors
        self._dropout = dropout if self.embeds else 0
        self._objective = objective
        self._slopes = objective.slopes([1.0], stack.flat_weights.device)

    @abstractmethod
    def pool(self, hidden: Tensor, batch: Batch) -> Pooled: ...

    def __call__(self, batch: Batch, wants_loss: bool) -> Tensor | None:
        self.layers.load_weights()
        hidden = self.layers.forward(EMBED, batch.bags, "relu") if self.embeds else batch.bags
        if self._dropout:
            hidden.mul_(dropout_factors(batch.keys, 0, hidden.shape[1:], self._dropout, hidden.dtype))
        pooled = self.pool(hidden, batch)
        logits = (pooled.values * self.weights["head.weight"]).sum(dim=2).add_(self.weights["head.bias"])
        d_hidden = pooled.backward(self._through_head(logits, pooled.values, batch.targets))
        if d_hidden is not None:
            if self._dropout:
                d_hidden.mul_(1 / (1 - self._dropout))
            # A dropped unit is 0, so it stops the gradient as the ReLU does.
            self.layers.fill_gradients(EMBED, through_relu_(d_hidden, hidden), batch.bags)
        self.layers.store_gradients()
        if not wants_loss:
            return None
        loss = self._objective.loss(logits, [(1.0, logits)], batch.targets)
        return loss if pooled.auxiliary_loss is None else loss + pooled.auxiliary_loss()

    def _through_head(self, logits: Tensor, pooled: Tensor, targets: Tensor) -> Tensor:
        (d_logits,) = self._slopes([logits], targets)
        self.gradients["head.bias"].copy_(d_logits)
        d_logits = d_logits.unsqueeze(2)
        torch.mul(d_logits, pooled, out=self.gradients["head.weight"])
        head = self.weights["head.weight"]
        return bmm(d_logits.mT, head) if pooled.shape[1] == 1 else d_logits * head


class MeanGradient(PoolingGradient):
    def pool(self, hidden: Tensor, batch: Batch) -> Pooled:
        mask = batch.mask.unsqueeze(1)
        shares = mask / mask.sum(dim=2, keepdim=True)

        def backward(d_pooled: Tensor) -> Tensor | None:
            return shares.mT.to(hidden.dtype) * d_pooled.to(hidden.dtype) if self.embeds else None

        return Pooled(thin_product(shares, for_thin_products(hidden)), backward)


class MaxGradient(PoolingGradient):
    def pool(self, hidden: Tensor, batch: Batch) -> Pooled:
        if not self.embeds:
            # Padding repeats a real instance, so the maximum needs no mask.
            return Pooled(hidden.amax(dim=1, keepdim=True).float(), lambda _: None)
        # Floats that are not negative have the order of their bits, and a CPU compares integers much faster.
        bits = as_integers(hidden)
        bits.mul_(batch.mask.unsqueeze(2).to(bits.dtype))
        highest = bits.amax(dim=1, keepdim=True)

        def backward(d_pooled: Tensor) -> Tensor:
            # Instances that tie share the gradient. In bfloat16 that is common.
            winners = torch.eq(bits, highest, out=torch.empty_like(bits))
            ties = winners.sum(dim=1, keepdim=True, dtype=torch.int32)
            return winners.mul_(as_integers(d_pooled.div_(ties).to(hidden.dtype))).view(hidden.dtype)

        return Pooled(highest.view(hidden.dtype).float(), backward)
