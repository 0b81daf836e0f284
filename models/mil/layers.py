"""Fast dense layers over a stack, for derived gradients. Activations are (splits, instances, width)."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from .stack import Stack

# Below this many multiplications, a call to oneDNN for each split costs more than it saves.
_LARGE_PRODUCT = 2**23
_SMALL_MATRIX = 2**15
_SAME_SIZE_INTEGER = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


Activation = Literal["relu", "tanh", "none"]


class CastLayers:
    """A stack's `nn.Linear` layers of these names, in the products' format. In float32 nothing is copied."""

    def __init__(self, stack: Stack, dtype: torch.dtype, names: Sequence[str]) -> None:
        weights, gradients = stack.flat_weights.to(dtype), stack.flat_gradients.to(dtype)
        self._weights, self._gradients = stack.views(weights), stack.views(gradients)
        self._load = stack.span(names, weights), stack.span(names, stack.flat_weights)
        self._store = stack.span(names, stack.flat_gradients), stack.span(names, gradients)

    def load_weights(self) -> None:
        Tensor.copy_(*self._load)

    def forward(self, name: str, inputs: Tensor, activation: Activation) -> Tensor:
        return dense(inputs, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"], activation)

    def backward(self, name: str, d_outputs: Tensor, out: Tensor | None = None) -> Tensor:
        """The derivative by the layer's inputs, from that by its affine outputs."""
        return product(d_outputs, self._weights[f"{name}.weight"], out)

    def fill_gradients(self, name: str, d_outputs: Tensor, inputs: Tensor) -> None:
        torch.sum(d_outputs, dim=1, out=self._gradients[f"{name}.bias"])
        product(d_outputs.mT, inputs, out=self._gradients[f"{name}.weight"])

    def store_gradients(self) -> None:
        Tensor.copy_(*self._store)


class FastInference(TorchFunctionMode):
    """Within it, any module's large linear layers go to oneDNN, as in `product`, and its tanh is `tanh`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and len(args) == 3 and args[0].ndim == args[1].ndim == 2:
            inputs, weight, bias = args[0][None], args[1][None], args[2:]
            if inputs.dtype == weight.dtype == torch.float32 and _suits_onednn(inputs, weight):
                return _onednn_linear(inputs, weight, bias, "none")[0]
        return tanh(*args) if func is torch.tanh and not kwargs else func(*args, **kwargs or {})


def dense(inputs: Tensor, weight: Tensor, bias: Tensor, activation: Activation) -> Tensor:
    """`activation(inputs @ weight.mT + bias)`, with each split's own weight and bias. A small tanh gives float32."""
    if _suits_onednn(inputs, weight):
        return torch.stack(_onednn_linear(inputs, weight, bias.unbind(), activation))
    outputs = torch.baddbmm(bias.unsqueeze(1), inputs, weight.mT)
    if activation == "tanh":
        return tanh(for_thin_products(outputs))
    if activation == "relu":
        as_integers(outputs).clamp_min_(0)
    return outputs


def tanh(values: Tensor) -> Tensor:
    """A CPU takes a quarter of the time by way of the sigmoid, which bfloat16 is too coarse for."""
    if values.is_cpu and values.dtype == torch.float32:
        return values.mul(2).sigmoid_().mul_(2).sub_(1)
    return values.tanh()


def product(left: Tensor, right: Tensor, out: Tensor | None) -> Tensor:
    """`left @ right`. In float32, `bmm` goes to MKL, which runs at half of oneDNN's speed on AMD CPUs."""
    if left.dtype == torch.float32 and _suits_onednn(left, right.mT):
        return torch.stack(_onednn_linear(left, right.mT, [None] * len(left), "none"), out=out)
    return torch.bmm(left, right, out=out)


def thin_product(few_rows: Tensor, matrix: Tensor) -> Tensor:
    """Multiply in `matrix`'s format, giving float32. With the thin operand first, it runs at memory speed."""
    return torch.bmm(few_rows.to(matrix.dtype), matrix).float()


def for_thin_products(matrix: Tensor) -> Tensor:
    """Small matrices go to float32, because a CPU takes longer to start a bfloat16 product than to do it."""
    return matrix.float() if matrix.is_cpu and matrix.shape[1] * matrix.shape[2] <= _SMALL_MATRIX else matrix


def through_relu_(gradient: Tensor, outputs: Tensor) -> Tensor:
    """Carry `gradient` back through the ReLU that gave `outputs`, overwriting both."""
    as_integers(gradient).mul_(as_integers(outputs).clamp_(0, 1))
    return gradient


def through_tanh_(gradient: Tensor, outputs: Tensor) -> Tensor:
    """Carry `gradient` back through the tanh that gave `outputs`, in place."""
    return torch.ops.aten.tanh_backward.grad_input(gradient, outputs, grad_input=gradient)


def through_softmax(gradient: Tensor, outputs: Tensor) -> Tensor:
    """Carry `gradient` back through the softmax over the last axis that gave `outputs`."""
    return torch.ops.aten._softmax_backward_data.default(gradient, outputs, -1, outputs.dtype)


def as_integers(values: Tensor) -> Tensor:
    """A float's bits, read as an integer, have its sign; a CPU converts bfloat16 for any float operation."""
    return values.view(_SAME_SIZE_INTEGER[values.dtype])


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Sequence[Tensor | None], activation: str) -> list[Tensor]:
    fused = torch.ops.mkldnn._linear_pointwise
    return [fused(*operands, activation, [], "") for operands in zip(inputs, weight, bias, strict=True)]


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    _, rows, width = inputs.shape
    return rows * width * weight.shape[1] >= _LARGE_PRODUCT and inputs.is_cpu and _has_onednn(inputs.dtype)


@cache
def _has_onednn(dtype: torch.dtype) -> bool:
    """Whether this build and CPU have oneDNN's linear layer, which applies its activation in registers."""
    if not (torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return False
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
