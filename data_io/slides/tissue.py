"""Telling tissue from glass, by the green channel: haematoxylin and eosin both absorb green."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .readers import Slide

THUMBNAIL_SIDE = 1024
_LONGEST_OVERVIEW = 4096
_BLOCK_SIDE = 2048
"""The most that is read at once, so that a slide without a pyramid takes time but no memory."""
_DARKEST_GLASS, _USUAL_GLASS, _BELOW_GLASS = 200, 240, 15
_LEAST_COLOUR = 5


@dataclass(frozen=True)
class Overview:
    """The whole slide, with one pixel for `step` by `step` pixels of level 0."""

    image: Image.Image
    step: int


@dataclass(frozen=True)
class Tissue:
    overview: Overview
    mask: NDArray[np.bool_]
    threshold: int
    """Tissue has a green value below this."""


def read_overview(slide: Slide, finest_step: int | None = None) -> Overview:
    """Large enough for a thumbnail, and as fine as `finest_step` where that fits in memory."""
    longest = max(slide.size)
    step = min(longest // THUMBNAIL_SIDE, finest_step or longest)
    step = min(max(step, math.ceil(longest / _LONGEST_OVERVIEW)), *slide.size)
    image = Image.new("RGB", (slide.size[0] // step, slide.size[1] // step))
    block = max(1, int(_BLOCK_SIDE * slide.downsamples[slide.level_for(step)] / step))
    for top, left in product(range(0, image.height, block), range(0, image.width, block)):
        size = min(block, image.width - left), min(block, image.height - top)
        box = left * step, top * step, size[0] * step, size[1] * step
        image.paste(slide.read(box, size, Image.Resampling.BOX), (left, top))
    return Overview(image, step)


def find_tissue(overview: Overview, threshold: int | None = None) -> Tissue:
    """Without a `threshold`, tissue is darker than this slide's glass, and has less green than red or blue.

    The second rule leaves out what is dark but unstained: black padding, the coverslip's edge, green ink.
    Otsu's method is no use here, since it also splits a slide that is all glass or all tissue.
    """
    red, green, blue = map(np.asarray, overview.image.split())
    if threshold is not None:
        return Tissue(overview, green < threshold, threshold)
    colour = np.maximum(red, blue).astype(np.int16) - green
    # Pure white is padding. The glass may have a tint.
    glass = green[(green >= _DARKEST_GLASS) & (green < 255) & (colour < 2 * _LEAST_COLOUR)]
    level = int(np.median(glass)) if glass.size > green.size / 100 else _USUAL_GLASS
    threshold = min(level, _USUAL_GLASS) - _BELOW_GLASS
    return Tissue(overview, (green < threshold) & (colour >= _LEAST_COLOUR), threshold)
