"""Trying a user's component on a small bag, so that a mistake in it is named before any training."""

import torch
from torch import Tensor, nn
from torch.func import vmap

from ...data_io.errors import InputError
from .dropout import key_dropout
from .module_augmentation import AugmentationConfig
from .network import NetworkConfig, Output
from .seeding import seeded
from .shapes import described

_INSTANCES, _PADDING = 37, 4


def check_component(config: NetworkConfig | AugmentationConfig, features: int, classes: int) -> None:
    """Raises `InputError` for a wrong output. An exception in the user's own code keeps its traceback."""
    with seeded(0, torch.device("cpu")):
        module = config.build(features, classes) if isinstance(config, NetworkConfig) else config.build(features)
        if not isinstance(module, nn.Module):
            raise InputError(f"{type(config).__name__}.build returned {described(module)}. Return a torch.nn.Module.")
        bag = torch.rand(_INSTANCES, features)
        if isinstance(config, AugmentationConfig):
            config.augment(module, bag)
            return
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise InputError(f"{type(module).__name__} has a lazy layer. Give its size, from `features` in `build`.")
        mask = torch.ones(_INSTANCES, dtype=torch.bool)
        with torch.enable_grad():
            problems = _output_problems(module.train()(bag, mask), classes)
            problems = problems or _output_problems(module.eval()(bag, mask), classes)
        if not problems and config.stackable:
            problems = _stacking_problems(module, bag, mask)
    if problems:
        raise InputError(*(f"{type(module).__name__}.forward {problem}" for problem in problems))


def _output_problems(output: object, classes: int) -> list[str]:
    if not isinstance(output, Output):
        return [f"returned {described(output)}. Return Output(logits, embedding), from histotune.models.mil."]
    # None stands for any size.
    parts = [
        ("logits", output.logits, [(classes,)], f"({classes},), one for each class"),
        ("embedding", output.embedding, [(None,)], "(width,)"),
        *(("a stream", logits, [(classes,)], f"({classes},)") for _, logits in output.streams),
    ]
    if output.attention is not None:
        parts.append(("attention", output.attention, [(None, _INSTANCES)], "(heads, instances)"))
    if output.auxiliary_loss is not None:
        parts.append(("auxiliary_loss", output.auxiliary_loss, [(), (classes,)], f"() or ({classes},)"))
    problems = [
        f"gave {described(value)} as {name}, for a bag of {_INSTANCES} instances. Give a float tensor of shape {rule}."
        for name, value, shapes, rule in parts
        if not any(_has_shape(value, shape) for shape in shapes)
    ]
    if problems:
        return problems
    if not output.logits.requires_grad:
        problems.append("gave logits that depend on no trainable parameter. Do not detach them.")
    attention = output.attention
    if attention is not None and ((attention < 0).any() or ((attention.sum(dim=1) - 1).abs() > 0.01).any()):
        problems.append("gave attention whose rows are not weights that sum to 1. Take a softmax over the instances.")
    return problems


def _has_shape(value: object, shape: tuple[int | None, ...]) -> bool:
    if not isinstance(value, Tensor) or not value.is_floating_point() or value.ndim != len(shape):
        return False
    return all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True))


@torch.no_grad()
def _stacking_problems(module: nn.Module, bag: Tensor, mask: Tensor) -> list[str]:
    remedy = "Mend that, or leave out `stackable = True`."
    padded = torch.cat([bag, 10 * torch.randn(_PADDING, bag.shape[1])]), torch.cat([mask, ~mask[:_PADDING]])
    if not torch.allclose(module.eval()(*padded).logits, module(bag, mask).logits, rtol=1e-3, atol=1e-4):
        return [f"gives other logits once a bag is padded, so it does not honour the mask. {remedy}"]
    key_dropout(module).start(torch.tensor(1))
    try:
        vmap(lambda *inputs: module.train()(*inputs).logits)(bag.unsqueeze(0), mask.unsqueeze(0))
    except RuntimeError as error:
        return [f"does not run under torch.func.vmap ({str(error).splitlines()[0]}). {remedy}"]
    return []
