"""A slide's thumbnail, and its tissue and patches drawn over it."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from ...data_io.slides.tissue import THUMBNAIL_SIDE, Overview, Tissue

_OUTLINE, _PATCH, _OUTSIDE = (0, 160, 60), (20, 20, 120), (205, 225, 205)


@dataclass(frozen=True)
class Thumbnail:
    image: Image.Image
    scale: float
    """Pixels of the thumbnail per unit of the coordinates."""

    @staticmethod
    def of(overview: Overview) -> "Thumbnail":
        factor = THUMBNAIL_SIDE / max(overview.image.size)
        width, height = (max(1, round(length * factor)) for length in overview.image.size)
        return Thumbnail(overview.image.resize((width, height), Image.Resampling.BILINEAR), factor / overview.step)

    @staticmethod
    def blank(furthest: NDArray[Any], side: float) -> "Thumbnail":
        """For patches whose slide is not at hand. `furthest` is their largest x and y."""
        extent = np.maximum(furthest, 0) + 2 * side
        scale = float(THUMBNAIL_SIDE / extent.max())
        width, height = np.ceil(extent * scale).astype(int).tolist()
        return Thumbnail(Image.new("RGB", (width, height), "white"), scale)

    def boxes(self, xy: NDArray[Any], side: float) -> list[list[int]]:
        """Left, top, right and bottom, inclusive, and at least one pixel."""
        first = np.rint(xy * self.scale)
        return np.hstack([first, np.maximum(first, np.rint((xy + side) * self.scale) - 1)]).astype(int).tolist()


def draw_sampling(tissue: Tissue, xy: NDArray[Any], side: int) -> bytes:
    """A JPEG with the tissue outlined, the rest tinted, and a box for each patch."""
    thumbnail = Thumbnail.of(tissue.overview)
    coverage = Image.fromarray(tissue.mask).convert("L").resize(thumbnail.image.size, Image.Resampling.BOX)
    inside = np.asarray(coverage.filter(ImageFilter.BoxBlur(1))) > 127
    pixels = np.array(thumbnail.image)
    pixels[~inside] = pixels[~inside] // 2 + np.array(_OUTSIDE, np.uint8) // 2
    pixels[(np.asarray(Image.fromarray(inside).convert("L").filter(ImageFilter.FIND_EDGES)) > 0)] = _OUTLINE
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    for box in thumbnail.boxes(xy, side):
        pen.rectangle(box, outline=_PATCH)
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
