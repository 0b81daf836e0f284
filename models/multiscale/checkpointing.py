"""Recomputing as few activations as the memory budget allows."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..backbones.backbone import Backbone
from ..backbones.convolution import weights_rounded_once

_KEPT_SHARE = 0.4
"""What timm's checkpointing keeps of a ResNet's activations: the stem's, and each block's input."""
_WORKING_SHARE = 0.35
"""The backward pass's temporaries and the allocator's gaps, as a share of one view's activations."""


@dataclass(frozen=True)
class Checkpointing:
    views: int
    """How many of the views use timm's checkpointing, which recomputes block by block."""
    whole_views: bool
    """The last resort: recompute each view as a whole too, so that one is in memory at a time."""
    expected_bytes: int

    @classmethod
    def within(cls, budget: float, view_bytes: int, views: int) -> "Checkpointing":
        for recomputed in range(views + 1):
            needed = view_bytes * (views - recomputed * (1 - _KEPT_SHARE) + _WORKING_SHARE)
            if needed <= budget:
                return cls(recomputed, False, int(needed))
        return cls(views, views > 1, int(view_bytes * (_KEPT_SHARE + _WORKING_SHARE)))

    def features(self, backbone: Backbone, views: list[Tensor]) -> Tensor:
        """(views, images, width). Views pass one after another, each with its own batch statistics."""
        with weights_rounded_once(backbone.trunk):
            return torch.stack([self._pass(backbone, view, number) for number, view in enumerate(views)])

    def _pass(self, backbone: Backbone, view: Tensor, number: int) -> Tensor:
        _set_checkpointing(backbone.trunk, number < self.views)
        if self.whole_views:
            return cast(Tensor, checkpoint(backbone.trainable_part, view, use_reentrant=False))
        return backbone.trainable_part(view)

    @contextmanager
    def statistics_kept(self, trunk: nn.Module) -> Iterator[None]:
        """Around a backward pass, whose recomputation would update batch norm a second time."""
        before = [(buffer, buffer.clone()) for buffer in trunk.buffers()] if self.views else []
        yield
        for buffer, value in before:
            buffer.copy_(value)


@torch.enable_grad()
def activation_bytes(backbone: Backbone) -> int:
    """What the backward pass needs of one view of one image. Weights cancel in the difference."""
    activations = backbone.frozen_part(backbone.probe)
    one, two = (_saved_bytes(backbone, activations[:images].clone()) for images in (1, 2))
    return two - one


def _saved_bytes(backbone: Backbone, activations: Tensor) -> int:
    saved: dict[int, torch.UntypedStorage] = {}

    def note(tensor: Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda packed: cast(Tensor, packed)):
        backbone.trainable_part(activations)
    return sum(storage.nbytes() for storage in saved.values())


def _set_checkpointing(trunk: nn.Module, enabled: bool) -> None:
    # A few timm models have none, and say so by asserting.
    with suppress(AssertionError):
        getattr(trunk, "set_grad_checkpointing", lambda _: None)(enabled)
