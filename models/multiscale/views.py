"""The geometry of nested crops, and cutting them from an image."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate


class Box(NamedTuple):
    """A square part of an image, in shares of the image's height and width."""

    top: float
    left: float
    side: float

    def slices(self, height: int, width: int) -> tuple[slice, slice]:
        return _pixel_range(self.top, self.side, height), _pixel_range(self.left, self.side, width)


def nested_boxes(crops: int, ratio: float, jitter: np.random.Generator | None = None) -> list[Box]:
    """The whole image and then its crops, each inside the one before: centred, or placed by `jitter`."""
    boxes = [Box(0.0, 0.0, 1.0)]
    for _ in range(crops):
        top, left, side = boxes[-1]
        down, right = jitter.random(2) if jitter else (0.5, 0.5)
        slack = side * (1 - ratio)
        boxes.append(Box(top + down * slack, left + right * slack, side * ratio))
    return boxes


def cut_view(pixels: NDArray[np.uint8], box: Box, size: int) -> Tensor:
    """uint8 (3, size, size) from (height, width, 1 or 3). Cropping comes first, to keep the full detail."""
    crop = torch.from_numpy(pixels)[box.slices(*pixels.shape[:2])].contiguous()[None].permute(0, 3, 1, 2)
    return interpolate(crop, (size, size), mode="bilinear", antialias=True)[0].expand(3, -1, -1)


def orient(images: Tensor, orientations: NDArray[np.int64]) -> Tensor:
    """Turn each of (images, ..., size, size) by 0 to 3 quarters; orientations 4 to 7 also mirror it."""
    turned = torch.empty_like(images)
    for orientation in np.unique(orientations).tolist():
        alike = torch.from_numpy(np.flatnonzero(orientations == orientation)).to(images.device)
        turned[alike] = (images[alike].flip(-1) if orientation >= 4 else images[alike]).rot90(orientation % 4, (-2, -1))
    return turned


def _pixel_range(start: float, share: float, length: int) -> slice:
    size = max(1, round(share * length))
    first = min(round(start * length), length - size)
    return slice(first, first + size)
