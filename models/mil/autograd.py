"""The gradient of any network, by autograd: under `vmap` if it can be stacked, else called as it is."""

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from .batches import Batch
from .dropout import key_dropout
from .network import Output
from .objective import Objective
from .stack import Stack


class Autograd:
    def __init__(self, stack: Stack, objective: Objective, dtype: torch.dtype) -> None:
        self._module = stack.modules[0]
        self._masks = key_dropout(self._module)
        self._objective = objective
        self._autocast = torch.autocast(
            stack.flat_weights.device.type, torch.bfloat16, dtype == torch.bfloat16, cache_enabled=False
        )
        self._gradients = list(stack.gradients.values())
        if len(stack.modules) == 1:
            self._leaves = [self._module.get_parameter(name) for name in stack.trained]
            self._tensors = None
        else:
            leaves = {name: weight.detach().requires_grad_() for name, weight in stack.trained.items()}
            self._leaves = list(leaves.values())
            self._tensors = stack.tensors | leaves

    def __call__(self, batch: Batch, wants_loss: bool) -> Tensor:
        inputs = batch.bags, batch.mask, batch.targets, batch.keys
        with torch.enable_grad():
            if self._tensors is None:
                losses = self._loss(None, *(tensor[0] for tensor in inputs)).unsqueeze(0)
            else:
                losses = vmap(self._loss)(self._tensors, *inputs)
            gradients = torch.autograd.grad(losses.sum(), self._leaves, materialize_grads=True)
        for kept, gradient in zip(self._gradients, gradients, strict=True):
            kept.copy_(gradient)
        return losses.detach()

    def _loss(
        self, tensors: dict[str, Tensor] | None, bag: Tensor, mask: Tensor, targets: Tensor, key: Tensor
    ) -> Tensor:
        self._masks.start(key)
        with self._autocast:
            output: Output = functional_call(self._module, tensors, (bag, mask)) if tensors else self._module(bag, mask)
        streams = [(share, logits.float()) for share, logits in output.streams or [(1.0, output.logits)]]
        loss = self._objective.loss(output.logits.float(), streams, targets)
        if output.auxiliary_loss is not None:
            loss = loss + (output.auxiliary_loss * targets).sum()
        return loss
