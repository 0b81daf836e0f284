"""A bfloat16 convolution for CPUs whose weight gradient is one matrix product where that is faster.

On small feature maps, oneDNN's own kernel spends up to half of its time rearranging the gradient.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

_MOST_POSITIONS_POINTWISE = 256
_MOST_POSITIONS = 64
"""Output positions per image up to which the product wins, copying the patches included."""


class CpuConv2d(nn.Conv2d):
    rounded: Tensor | None = None
    """The weight in bfloat16, while several views share it."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.weight.requires_grad and torch.is_grad_enabled()):
            return super().forward(input)
        weight = self.weight.bfloat16() if self.rounded is None else self.rounded
        return _Convolve.apply(input.bfloat16(), weight, self.stride, self.padding)


def use_cpu_convolutions(trunk: nn.Module) -> None:
    for module in trunk.modules():
        if type(module) is nn.Conv2d and _is_plain(module):
            module.__class__ = CpuConv2d


@contextmanager
def weights_rounded_once(trunk: nn.Module) -> Iterator[None]:
    """Around the passes of all views, which then convert each weight and its gradient only once."""
    convolutions = [m for m in trunk.modules() if isinstance(m, CpuConv2d) and m.weight.requires_grad]
    for convolution in convolutions:
        convolution.rounded = convolution.weight.bfloat16()
    try:
        yield
    finally:
        for convolution in convolutions:
            convolution.rounded = None


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, stride: list[int], padding: list[int]) -> Tensor:
        ctx.save_for_backward(images, weight)
        ctx.geometry = stride, padding
        return conv2d(images, weight, None, stride, padding)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        (images, weight), (gradient,) = ctx.saved_tensors, gradients
        most = _MOST_POSITIONS_POINTWISE if weight.shape[2:] == (1, 1) else _MOST_POSITIONS
        by_product = gradient.shape[2:].numel() <= most
        wanted = [ctx.needs_input_grad[0], not by_product, False]
        for_images, for_weight, _ = torch.ops.aten.convolution_backward(
            gradient, images, weight, None, *ctx.geometry, (1, 1), False, (0, 0), 1, wanted
        )
        if by_product:
            for_weight = _weight_gradient(gradient, images, weight.shape, *ctx.geometry)
        return for_images, for_weight, None, None


def _weight_gradient(
    gradient: Tensor, images: Tensor, shape: torch.Size, stride: list[int], padding: list[int]
) -> Tensor:
    outputs, inputs, height, width = shape
    pixels = images.permute(0, 2, 3, 1)
    if any(padding):
        pixels = pad(pixels, (0, 0, padding[1], padding[1], padding[0], padding[0]))
    patches = pixels.unfold(1, height, stride[0]).unfold(2, width, stride[1]).permute(0, 1, 2, 4, 5, 3)
    product = gradient.permute(0, 2, 3, 1).reshape(-1, outputs).T @ patches.reshape(-1, shape[1:].numel())
    return product.view(outputs, height, width, inputs).permute(0, 3, 1, 2)


def _is_plain(layer: nn.Conv2d) -> bool:
    numeric_padding = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return numeric_padding and layer.groups == 1 and layer.dilation == (1, 1) and layer.bias is None
