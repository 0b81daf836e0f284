"""Transformer-based correlated MIL (Shao et al. 2021)."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from ..network import NetworkConfig, Output
from .nystrom import attention_weights, nystrom_attention

_KERNEL_SIZES = (7, 5, 3)


class Transmil(NetworkConfig):
    """TransMIL: two layers of self-attention with a class token, and convolutions between them to encode position."""

    name: Literal["transmil"] = "transmil"
    width: int = Field(default=128, ge=1)
    """The width of the tokens. The paper has 512."""
    heads: int = Field(default=4, ge=1)
    """The number of attention heads, which share the width. The paper has 8."""
    landmarks: int = Field(default=64, ge=1)
    """The rank of the Nyström approximation to self-attention. Bags that are short beside it get exact attention."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The chance that a unit of an attention layer's output is dropped in training."""

    def build(self, features: int, classes: int) -> nn.Module:
        return TransmilNetwork(self, features, classes)


class TransmilNetwork(nn.Module):
    """It cannot be stacked, since a bag's length sets the grid on which its instances lie."""

    def __init__(self, config: Transmil, features: int, classes: int) -> None:
        super().__init__()
        self.landmarks = config.landmarks
        self.embed = nn.Sequential(nn.Linear(features, config.width), nn.ReLU())
        self.class_token = nn.Parameter(torch.randn(1, config.width))
        self.first, self.second = _Heads(config), _Heads(config)
        self.position = _PositionEncoding(config.width)
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, classes)

    def forward(self, bag: Tensor, mask: Tensor) -> Output:
        side = math.isqrt(len(bag) - 1) + 1
        instances = torch.arange(side**2, device=bag.device) % len(bag)
        tokens = torch.cat([self.class_token, self.embed(bag[instances]).float()])
        tokens = tokens + self.first.join(nystrom_attention(*self.first.split(tokens), self.landmarks))
        tokens = torch.cat([tokens[:1], self.position(tokens[1:], side)])

        # Only the class token is read from here on, and one row of attention is cheap enough to be exact.
        queries, keys, values = self.second.split(tokens)
        weights = attention_weights(queries[:, :1], keys)
        embedding = self.norm(tokens[:1] + self.second.join(weights @ values))[0]
        attention = None
        if not self.training:
            # A softmax of its own, as the class token can take all of the weight.
            on_grid = attention_weights(queries[:, :1], keys[:, 1:])[:, 0]
            attention = on_grid.new_zeros(len(on_grid), len(bag)).index_add_(1, instances, on_grid)
        return Output(self.head(embedding), embedding, attention)


class _Heads(nn.Module):
    """What an attention layer does before and after the attention itself."""

    def __init__(self, config: Transmil) -> None:
        super().__init__()
        self.heads = config.heads
        inner = math.ceil(config.width / config.heads) * config.heads
        self.project = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, 3 * inner, bias=False))
        self.merge = nn.Sequential(nn.Linear(inner, config.width), nn.Dropout(config.dropout))

    def split(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (heads, tokens, width of a head)."""
        queries, keys, values = self.project(tokens).view(len(tokens), 3, self.heads, -1).permute(1, 2, 0, 3)
        return queries, keys, values

    def join(self, attended: Tensor) -> Tensor:
        return self.merge(attended.transpose(0, 1).flatten(1))


class _PositionEncoding(nn.Module):
    """The paper's PPEG: depthwise convolutions of three sizes over the grid of tokens, added to the tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [nn.Conv2d(width, width, size, groups=width) for size in _KERNEL_SIZES]
        self.kernels = nn.ParameterList(layer.weight for layer in layers)
        self.biases = nn.ParameterList(layer.bias for layer in layers)

    def forward(self, tokens: Tensor, side: int) -> Tensor:
        # The sum of the convolutions is one convolution, by the sum of their kernels.
        reach = max(_KERNEL_SIZES) // 2
        kernel = torch.stack([functional.pad(own, [reach - own.shape[-1] // 2] * 4) for own in self.kernels]).sum(0)
        grid = tokens.view(1, side, side, -1).permute(0, 3, 1, 2)
        encoded = functional.conv2d(grid, kernel, torch.stack([*self.biases]).sum(0), padding=reach, groups=len(kernel))
        return tokens + encoded.permute(0, 2, 3, 1).flatten(0, 2)
