"""Colouring a slide's thumbnail by a value for each patch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ...slides.pictures import Thumbnail

_HEAT_OPACITY = 150


def heat_colours(values: NDArray[Any]) -> NDArray[np.uint8]:
    """From blue to red between the 1st and 99th percentile, so that one outlier does not flatten the rest."""
    from matplotlib import colormaps

    low, high = np.percentile(values, [1, 99])
    low, high = (low, high) if high > low else (values.min(), values.max())
    shares = np.clip((values - low) / (high - low), 0, 1) if high > low else np.full(len(values), 0.5)
    return np.asarray(colormaps["turbo"](0.1 + 0.85 * shares, bytes=True))[:, :3]


def draw_heat(
    thumbnail: Thumbnail, xy: NDArray[Any], side: float, values: NDArray[Any], top: Sequence[int]
) -> Image.Image:
    """Where patches overlap, the higher value shows. The `top` patches are framed."""
    layer = Image.new("RGBA", thumbnail.image.size)
    pen, boxes, colours = ImageDraw.Draw(layer), thumbnail.boxes(xy, side), heat_colours(values).tolist()
    for patch in np.argsort(values):
        pen.rectangle(boxes[patch], fill=(*colours[patch], _HEAT_OPACITY))
    for patch in top:
        left, upper, right, lower = boxes[patch]
        pen.rectangle((left - 2, upper - 2, right + 2, lower + 2), outline="black", width=2)
    return Image.alpha_composite(thumbnail.image.convert("RGBA"), layer).convert("RGB")
