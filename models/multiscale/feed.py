"""From a dataset's items to the input of the backbone's trainable part, a tensor per view."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...data_io.dataset import Dataset, Indices
from ..backbones.backbone import Backbone
from .augmentation import ORIENTATIONS, Augmentation, Flips, NoImageAugmentation
from .cache import RowCache
from .network import MultiscaleModel
from .views import Box, cut_view, nested_boxes, orient


@dataclass(frozen=True)
class Feed:
    dataset: Dataset
    model: MultiscaleModel
    backbone: Backbone
    cache: RowCache

    def plain(self, items: Indices) -> list[Tensor]:
        """Centred views with no augmentation."""
        return self._fixed_views(items * ORIENTATIONS)

    def augmented(
        self, items: Indices, targets: Tensor, steps: Sequence[Augmentation], rng: np.random.Generator
    ) -> tuple[list[Tensor], Tensor]:
        steps = [step for step in steps if not isinstance(step, NoImageAugmentation)]
        jitter = self.model.crops > 0 and self.model.crop_centre == "jitter"
        if not jitter and not steps:
            return self.plain(items), targets
        if not jitter and steps == [Flips()]:
            # An image has only eight orientations, so each of them can be kept too.
            return self._fixed_views(items * ORIENTATIONS + Flips().draw(len(items), rng)), targets
        pixels = self._jittered_pixels(items, rng) if jitter else self._centred_pixels(items)
        pixels = pixels.to(self.backbone.device)
        for step in steps:
            pixels, targets = step.apply(pixels, targets, rng)
        return [self.backbone.frozen_part(view) for view in pixels.unbind(1)], targets

    @property
    def _boxes(self) -> list[Box]:
        return nested_boxes(self.model.crops, self.model.crop_ratio)

    def _fixed_views(self, variants: Indices) -> list[Tensor]:
        """A variant is an item in one orientation."""
        if not self.backbone.has_frozen_part:
            return [self._through_frozen_part(box, variants) for box in self._boxes]
        identity = self.backbone.frozen_identity
        kept = (
            self.cache.rows((self._key(box), identity), variants, partial(self._through_frozen_part, box))
            for box in self._boxes
        )
        return [view.to(self.backbone.device) for view in kept]

    def _through_frozen_part(self, box: Box, variants: Indices) -> Tensor:
        items, orientations = np.divmod(variants, ORIENTATIONS)
        # An image whose activations are cached needs no cached pixels.
        once = self.backbone.has_frozen_part and not orientations.any()
        pixels = self._cut(box, items) if once else self._kept_pixels(box, items)
        pixels = pixels.to(self.backbone.device)
        return self.backbone.frozen_part(orient(pixels, orientations) if orientations.any() else pixels)

    def _centred_pixels(self, items: Indices) -> Tensor:
        return torch.stack([self._kept_pixels(box, items) for box in self._boxes], dim=1)

    def _jittered_pixels(self, items: Indices, rng: np.random.Generator) -> Tensor:
        whole = self._kept_pixels(self._boxes[0], items)
        crops = [
            torch.stack([self._view(item, box) for box in boxes[1:]])
            for item in items.tolist()
            for boxes in [nested_boxes(self.model.crops, self.model.crop_ratio, rng)]
        ]
        return torch.cat([whole[:, None], torch.stack(crops)], dim=1)

    def _kept_pixels(self, box: Box, items: Indices) -> Tensor:
        return self.cache.rows(self._key(box), items, partial(self._cut, box))

    def _cut(self, box: Box, items: Indices) -> Tensor:
        return torch.stack([self._view(item, box) for item in items.tolist()])

    def _view(self, item: int, box: Box) -> Tensor:
        return cut_view(self.dataset.array(item), box, self.model.image_size)

    def _key(self, box: Box) -> tuple[str, int, Box]:
        return self.dataset.fingerprint, self.model.image_size, box
