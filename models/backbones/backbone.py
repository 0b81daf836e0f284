"""The feature extractor that all views share, as a frozen part and a trainable part."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from ...data_io.errors import InputError
from .convolution import CpuConv2d, use_cpu_convolutions
from .folding import foldable_pairs, folded
from .hashing import tensors_hash
from .stages import Cut, find_cut, freeze_before, stage_names

_FROZEN_CHUNK = 16
"""Images per pass through the frozen stages on a CPU, few enough that activations stay in its cache."""


class Backbone:
    """`frozen_part` turns pixels into the input of `trainable_part`, which gives pooled features."""

    def __init__(
        self, trunk: nn.Module, trainable_stages: int | Literal["all"], probe: Tensor, dtype: torch.dtype
    ) -> None:
        """`probe` is two images of the input size, on the device to run on."""
        self.device, self.dtype, self.probe = probe.device, dtype, probe
        self.trunk = _channels_last(trunk.to(self.device)).eval()
        published: dict[str, Any] = getattr(trunk, "pretrained_cfg", {})
        self.name: str = published["architecture"]
        self._mean, self._deviation = (
            255 * torch.tensor(published[key], device=self.device).view(-1, 1, 1) for key in ("mean", "std")
        )
        with torch.no_grad():
            self.width: int = self.trunk(probe).shape[-1]
        self._pairs = foldable_pairs(self.trunk, probe)
        self._all_frozen = trainable_stages == 0
        self._cut = self._freeze(trainable_stages)
        if self.device.type == "cpu" and dtype == torch.bfloat16 and not self._all_frozen:
            use_cpu_convolutions(self.trunk)

    @property
    def has_frozen_part(self) -> bool:
        return self._all_frozen or self._cut is not None

    @cached_property
    def frozen_identity(self) -> tuple[object, ...]:
        """Equal for backbones whose frozen parts compute the same."""
        weights = tensors_hash([self._mean, self._deviation, *self._frozen_trunk.state_dict().values()])
        return self.name, self._cut and self._cut.module, self.device.type, self.dtype, weights

    @torch.no_grad()
    def frozen_part(self, pixels: Tensor) -> Tensor:
        """`pixels` is (images, 3, height, width), from 0 to 255."""
        images = ((pixels.to(self.device) - self._mean) / self._deviation).to(self.dtype)
        images = images.contiguous(memory_format=torch.channels_last)
        if not self.has_frozen_part:
            return images
        chunks = images.split(_FROZEN_CHUNK if self.device.type == "cpu" else len(images))
        trunk, cut = self._frozen_trunk, self._cut
        with self.autocast():
            return torch.cat([cut.before(trunk, chunk) if cut else trunk(chunk) for chunk in chunks])

    def rewrite_frozen_part(self, rewrite: Callable[[nn.Module, Tensor], nn.Module], batch: int) -> None:
        """For a trunk that is all frozen. `rewrite` gets it with a batch of images, and returns a faster equal."""
        # Expanded to a whole image, the mean and scale apply in one vectorised pass, not three values at a time.
        self._mean, self._deviation = (
            values.expand_as(self.probe[:1]).contiguous(memory_format=torch.channels_last)
            for values in (self._mean, self._deviation)
        )
        images = self.probe[:1].expand(batch, -1, -1, -1).to(self.dtype)
        with self.autocast():
            self._frozen_trunk = rewrite(self._frozen_trunk, images.contiguous(memory_format=torch.channels_last))

    def trainable_part(self, activations: Tensor) -> Tensor:
        if self._all_frozen:
            return activations.float()
        with self.autocast():
            features = self._cut.after(self.trunk, activations) if self._cut else self.trunk(activations)
        return features.float()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def start_training(self) -> None:
        """Frozen stages stay in evaluation mode, which keeps their batch-norm statistics."""
        self.trunk.train()
        for module in self.trunk.modules():
            trainable = [parameter.requires_grad for parameter in module.parameters()]
            if trainable and not any(trainable):
                module.eval()

    def for_inference(self) -> Self:
        """A snapshot that computes what evaluation mode would, faster."""
        snapshot = copy(self)
        if not self._all_frozen:
            snapshot.trunk = self._inference_trunk()
        return snapshot

    def _freeze(self, trainable_stages: int | Literal["all"]) -> Cut | None:
        stages = stage_names(self.trunk)
        if trainable_stages == "all" or 0 < len(stages) <= trainable_stages:
            return None
        self._frozen_trunk = self._inference_trunk()
        if trainable_stages == 0:
            self.trunk.requires_grad_(False)
            return None
        cut = find_cut(self.trunk, stages[-trainable_stages - 1], self.probe) if stages else None
        if cut is None:
            raise InputError(
                f"model.trainable_stages is {trainable_stages}, but {self.name} is not a plain chain of "
                "stages at that point. Use `all` or 0, or another backbone."
            )
        freeze_before(self.trunk, cut, self.probe)
        return cut

    def _inference_trunk(self) -> nn.Module:
        trunk = folded(self.trunk, self._pairs)
        for module in trunk.modules():
            # Autocast would convert these weights again for every batch.
            if type(module) in (nn.Conv2d, CpuConv2d, nn.Linear):
                module.to(self.dtype)
        return _channels_last(trunk)


def _channels_last(trunk: nn.Module) -> nn.Module:
    for module in trunk.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
    return trunk
