"""Dropout whose masks depend on the split and the step alone, not on the stack or its padding."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from .random_table import OFFSETS, RandomTable, power_of_two_from

_LOW_BITS = 2**32 - 1
_MULTIPLIER = 0x45D9F3B
# A product's middle bits depend on the most bits of its factors.
_MIDDLE = 24


def keep_table(rate: float) -> RandomTable:
    """0 with chance `rate`, and otherwise the factor that keeps the mean."""
    return RandomTable("binomial", (1, 1 - rate), scale=1 / (1 - rate) if rate < 1 else 0)


def dropout_factors(keys: Tensor, draw: int, shape: Sequence[int], rate: float, dtype: torch.dtype) -> Tensor:
    """For each of `keys`, which are uniform 32-bit numbers, the factors of its `draw`th mask of `shape`.

    Each row is a window of a random table, at an offset that hashes the key, the draw and the row's position.
    """
    *rows, width = shape
    codes = _row_codes(draw, tuple(map(power_of_two_from, rows)), keys.device)[tuple(map(slice, rows))]
    offsets = (keys.view((*keys.shape, *[1] * len(rows))) * codes >> _MIDDLE) & (OFFSETS - 1)
    return nn.functional.embedding(offsets, keep_table(rate).windows(width, dtype, keys.device))


class Masks:
    """Counts the masks that are drawn under a key."""

    def start(self, key: Tensor) -> None:
        self._key, self._drawn = key, 0

    def factors(self, values: Tensor, rate: float) -> Tensor:
        self._drawn += 1
        return dropout_factors(self._key, self._drawn - 1, values.shape or (1,), rate, values.dtype).view_as(values)


class KeyedDropout(nn.Module):
    def __init__(self, rate: float, masks: Masks) -> None:
        super().__init__()
        self.rate = rate
        self.masks = masks

    def forward(self, values: Tensor) -> Tensor:
        return values * self.masks.factors(values, self.rate) if self.training and self.rate else values


def key_dropout(module: nn.Module) -> Masks:
    """Replace each `nn.Dropout` in `module` with one that draws from the returned masks."""
    masks = Masks()
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        if isinstance(layer, nn.Dropout):
            module.set_submodule(name, KeyedDropout(layer.p, masks))
    return masks


@lru_cache(maxsize=64)
def _row_codes(draw: int, rows: tuple[int, ...], device: torch.device) -> Tensor:
    """31 random bits for each row, so that a product with a key fits 63."""
    bits = _scramble(torch.tensor(_LOW_BITS - draw, device=device))
    # Axis by axis, so that padding any axis leaves the other rows' bits as they were.
    for size in rows:
        bits = _scramble(bits.unsqueeze(-1) ^ _scramble(torch.arange(1, size + 1, device=device)))
    return bits >> 1


def _scramble(bits: Tensor) -> Tensor:
    for _ in range(2):
        bits = ((bits ^ (bits >> 16)) * _MULTIPLIER) & _LOW_BITS
    return bits
