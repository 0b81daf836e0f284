"""The weights of several splits' networks in one flat buffer, with their optimiser."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

BETAS = (0.5, 0.9)
EPSILON = 1e-8


class Stack:
    """Tensors by their name in the module, each with a leading axis over the splits.

    The modules' own tensors become views of these, so the modules always hold the current weights.
    """

    def __init__(self, modules: Sequence[nn.Module], device: torch.device) -> None:
        self.modules = modules
        tensors = [dict(module.named_parameters()) | dict(module.named_buffers()) for module in modules]
        stacked = {name: torch.stack([own[name].detach() for own in tensors]).to(device) for name in tensors[0]}
        self._shapes = {name: stacked[name].shape for name in stacked if tensors[0][name].requires_grad}
        self.flat_weights = torch.cat([stacked[name].flatten() for name in self._shapes])
        self.flat_gradients = torch.zeros_like(self.flat_weights)
        self.trained = self.views(self.flat_weights)
        self.gradients = self.views(self.flat_gradients)
        self.tensors = stacked | self.trained
        for position, own in enumerate(tensors):
            for name, tensor in own.items():
                tensor.data = self.tensors[name][position]

        self._mean = torch.zeros_like(self.flat_weights)
        self._mean_square = torch.zeros_like(self.flat_weights)
        self._steps = torch.zeros((), dtype=torch.float32, device=device)

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        """Name the pieces of a buffer that is laid out like `flat_weights`."""
        pieces = flat.split([shape.numel() for shape in self._shapes.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)}

    def span(self, layers: Sequence[str], flat: Tensor) -> Tensor:
        """The stretch of such a buffer that holds those of `layers` that exist. They follow each other."""
        pieces = [piece for name, piece in self.views(flat).items() if name.rpartition(".")[0] in layers]
        start = int(pieces[0].storage_offset()) if pieces else 0
        return flat[start : start + sum(piece.numel() for piece in pieces)]

    def step(self, learning_rate: float, weight_decay: float) -> None:
        """One Adam update. `torch.optim` wraps this kernel at more than the cost of a small bag."""
        self._steps.add_(1)
        torch._fused_adam_(  # pyright: ignore[reportPrivateImportUsage]
            [self.flat_weights],
            [self.flat_gradients],
            [self._mean],
            [self._mean_square],
            [],
            [self._steps],
            lr=learning_rate,
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=weight_decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )
