"""Image augmentations. Each treats all views of an image alike, and is drawn afresh in training only.

They take pixels of (images, views, 3, size, size) from 0 to 255, and soft targets of (images, classes).
"""

from typing import Annotated, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from ..config import Config
from .views import orient

ORIENTATIONS = 8


class NoImageAugmentation(Config):
    """Train on the images as they are."""

    name: Literal["none"] = "none"
    """Selects this augmentation."""

    def apply(self, pixels: Tensor, targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        return pixels, targets


class Flips(Config):
    """Flips and quarter turns, for tiles, which have no up or left."""

    name: Literal["flips"] = "flips"
    """Selects this augmentation."""

    def draw(self, images: int, rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.integers(ORIENTATIONS, size=images)

    def apply(self, pixels: Tensor, targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        return orient(pixels, self.draw(len(pixels), rng)), targets


class MixUp(Config):
    """Blend each image and its label with those of another in the batch (Zhang et al. 2018)."""

    name: Literal["mixup"] = "mixup"
    """Selects this augmentation."""
    alpha: float = Field(default=0.2, gt=0, le=100)
    """Each image's share is drawn from Beta(alpha, alpha). Larger values blend more."""

    def apply(self, pixels: Tensor, targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        shares = targets.new_tensor(rng.beta(self.alpha, self.alpha, len(pixels)))
        # Batches are shuffled, so the neighbour is a random partner and never the image itself.
        mixed = pixels.float().lerp(pixels.roll(1, 0).float(), shares.view(-1, 1, 1, 1, 1))
        return mixed, targets.lerp(targets.roll(1, 0), shares[:, None])


class ColourJitter(Config):
    """Scale and shift each colour channel, as stains and scanners do."""

    name: Literal["colour_jitter"] = "colour_jitter"
    """Selects this augmentation."""
    strength: float = Field(default=0.1, gt=0, le=1)
    """The largest change of gain, and twice the largest shift as a share of the full range."""

    def apply(self, pixels: Tensor, targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        gain, shift = targets.new_tensor(rng.uniform(-1, 1, (2, len(pixels), 1, 3, 1, 1)) * self.strength)
        return torch.addcmul(shift * 127.5, pixels.float(), 1 + gain).clamp_(0, 255), targets


Augmentation = Annotated[NoImageAugmentation | Flips | MixUp | ColourJitter, Field(discriminator="name")]
