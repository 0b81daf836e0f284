"""Running a timm network up to one of its stages, or onward from it.

timm's models share no way to do that, but all name their stages, so hooks stop or feed the forward pass.
"""

from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .folding import agree


class _Reached(Exception):
    """Ends a forward pass early."""


@dataclass(frozen=True)
class Cut:
    """The place after the last frozen stage."""

    module: str
    placeholder: Tensor
    """Images, none if the network allows it, that carry a forward pass as far as the cut."""

    def before(self, trunk: nn.Module, images: Tensor) -> Tensor:
        outputs: list[Tensor] = []

        def stop(_module: nn.Module, _inputs: object, output: Tensor) -> None:
            outputs.append(output)
            raise _Reached

        with trunk.get_submodule(self.module).register_forward_hook(stop), suppress(_Reached):
            trunk(images)
        return outputs[0]

    def after(self, trunk: nn.Module, activations: Tensor) -> Tensor:
        # A copy, since the next layer may work in place on what a cache or a recomputation still needs.
        with trunk.get_submodule(self.module).register_forward_hook(lambda *_: activations.clone()):
            return trunk(self.placeholder)


def stage_names(trunk: nn.Module) -> list[str]:
    return [stage["module"] for stage in getattr(trunk, "feature_info", [])]


@torch.no_grad()
def find_cut(trunk: nn.Module, stage: str, probe: Tensor) -> Cut | None:
    """The cut after `stage`, or None if later layers need more than that stage's output."""
    expected = trunk(probe)
    for images in (0, 1):
        with suppress(RuntimeError, AttributeError, IndexError, ZeroDivisionError):
            cut = Cut(_last_block(trunk, stage), torch.zeros_like(probe[:images]))
            if agree(cut.after(trunk, cut.before(trunk, probe)), expected):
                return cut
    return None


@torch.enable_grad()
def freeze_before(trunk: nn.Module, cut: Cut, probe: Tensor) -> None:
    """Freeze exactly the parameters that the cut's activations depend on."""
    parameters = [parameter for parameter in trunk.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(cut.before(trunk, probe[:1]).sum(), parameters, allow_unused=True)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.requires_grad_(gradient is None)


def _last_block(trunk: nn.Module, name: str) -> str:
    # Checkpointing calls a sequence's blocks one by one, so a hook on the sequence would not fire.
    while type(module := trunk.get_submodule(name)) is nn.Sequential:
        name += "." + list(dict(module.named_children()))[-1]
    return name
