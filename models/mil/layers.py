"""Fast dense layers over a stack, for derived gradients. Activations are (splits, instances, width)."""

from functools import cache
from typing import Literal

import torch
from torch import Tensor

# Below this many instances, one call per split costs more than fusing saves.
_FUSED_FROM = 256
_SAME_SIZE_INTEGER = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


def dense(inputs: Tensor, weight: Tensor, bias: Tensor, activation: Literal["relu", "tanh"]) -> Tensor:
    """`activation(inputs @ weight.mT + bias)`, with each split's own weight and bias."""
    if inputs.shape[1] >= _FUSED_FROM and inputs.is_cpu and _can_fuse(inputs.dtype):
        fused = torch.ops.mkldnn._linear_pointwise
        return torch.stack(
            [fused(*operands, activation, [], "") for operands in zip(inputs, weight, bias, strict=True)]
        )
    outputs = torch.baddbmm(bias.unsqueeze(1), inputs, weight.mT)
    if activation == "tanh":
        return outputs.tanh_()
    # A float's bits, read as an integer, have its sign; a CPU converts bfloat16 for any float operation.
    _bits(outputs).clamp_min_(0)
    return outputs


def through_relu_(gradient: Tensor, outputs: Tensor) -> Tensor:
    """Carry `gradient` back through the ReLU that gave `outputs`, overwriting both."""
    _bits(gradient).mul_(_bits(outputs).clamp_(0, 1))
    return gradient


def through_tanh_(gradient: Tensor, outputs: Tensor) -> Tensor:
    """Carry `gradient` back through the tanh that gave `outputs`, in place."""
    return torch.ops.aten.tanh_backward.grad_input(gradient, outputs, grad_input=gradient)


def _bits(values: Tensor) -> Tensor:
    return values.view(_SAME_SIZE_INTEGER[values.dtype])


@cache
def _can_fuse(dtype: torch.dtype) -> bool:
    """Whether this build and CPU have oneDNN's linear layer, which applies its activation in registers."""
    if not (torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return False
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
