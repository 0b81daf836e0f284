"""Folding batch norm into the convolution before it, for networks that only infer."""

from contextlib import ExitStack
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def agree(first: Tensor, second: Tensor, tolerance: float = 1e-2) -> bool:
    """Whether two routes to the same features differ by rounding only (a GPU's TF32 included)."""
    return first.shape == second.shape and bool((first - second).norm() <= tolerance * second.norm())


@torch.no_grad()
def foldable_pairs(trunk: nn.Module, probe: Tensor) -> dict[str, str]:
    """The name of each convolution whose output goes to a batch norm, and that norm's name."""
    pairs = _adjacent_pairs(trunk, probe)
    # Folding is wrong where the output also bypasses the norm, as in pre-activation networks.
    return pairs if pairs and agree(folded(trunk, pairs)(probe), trunk(probe)) else {}


def folded(trunk: nn.Module, pairs: dict[str, str]) -> nn.Module:
    """A copy of `trunk`, in evaluation mode, with no separate pass for the norms in `pairs`."""
    copy = deepcopy(trunk).eval().requires_grad_(False)
    modules: dict = dict(copy.named_modules())
    for convolution, norm in pairs.items():
        fused = fuse_conv_bn_eval(modules[convolution], modules[norm])
        modules[convolution].weight, modules[convolution].bias = fused.weight, fused.bias
        # timm's BatchNormAct2d carries its activation.
        copy.set_submodule(norm, getattr(modules[norm], "act", nn.Identity()))
    return copy


def _adjacent_pairs(trunk: nn.Module, probe: Tensor) -> dict[str, str]:
    names = {module: name for name, module in trunk.named_modules()}
    outputs: dict[str, Tensor] = {}
    pairs: dict[str, str] = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if type(module) is nn.Conv2d:
            outputs[names[module]] = output
        else:
            pairs.update({name: names[module] for name, seen in outputs.items() if seen is inputs[0]})

    with ExitStack() as hooks:
        for module in names:
            if type(module) is nn.Conv2d or isinstance(module, nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_hook(note))
        trunk(probe)
    return pairs
