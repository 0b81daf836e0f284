"""Dropout whose masks depend on the split and the step alone, not on the stack or its padding."""

import torch
from torch import Tensor, nn

_BITS = 32
_LOW_BITS = 2**_BITS - 1
_MULTIPLIER = 0x45D9F3B


class Masks:
    """Hashes a key, the number of masks drawn under it, and each element's position."""

    def start(self, key: Tensor) -> None:
        self._key = key

    def keep(self, shape: torch.Size, probability: float) -> Tensor:
        bits = self._key = _scramble(self._key + 1)
        # Axis by axis, so that padding any axis leaves the other elements' bits as they were.
        for size in shape:
            bits = _scramble(bits.unsqueeze(-1) ^ _scramble(torch.arange(1, size + 1, device=bits.device)))
        return bits < probability * 2**_BITS


class KeyedDropout(nn.Module):
    def __init__(self, rate: float, masks: Masks) -> None:
        super().__init__()
        self.rate = rate
        self.masks = masks

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return values
        scale = 1 / (1 - self.rate) if self.rate < 1 else 0
        return values * self.masks.keep(values.shape, 1 - self.rate) * scale


def key_dropout(module: nn.Module) -> Masks:
    """Replace each `nn.Dropout` in `module` with one that draws from the returned masks."""
    masks = Masks()
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        if isinstance(layer, nn.Dropout):
            module.set_submodule(name, KeyedDropout(layer.p, masks))
    return masks


def _scramble(bits: Tensor) -> Tensor:
    for _ in range(2):
        bits = ((bits ^ (bits >> 16)) * _MULTIPLIER) & _LOW_BITS
    return bits
