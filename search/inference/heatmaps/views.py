"""What a heatmap needs of its slide: a thumbnail, the top patches, and the frame of its pixels."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ....data_io.slides.readers import open_slide
from ....data_io.slides.resolution import GivenMpp
from ....data_io.slides.tissue import read_overview
from ....data_io.sources import BadFileError
from ...planning.resources import Slots
from ...slides.pictures import Thumbnail

_SHOWN_SIDE = 256


@dataclass(frozen=True)
class ViewRequest:
    """Lengths are in the unit of the coordinates."""

    top: NDArray[np.float64]
    """The top left corners of the patches to show."""
    side: float
    furthest: NDArray[np.float64]
    """The largest x and y of any patch's corner."""
    in_microns: bool
    mpp: GivenMpp


@dataclass(frozen=True)
class View:
    thumbnail: Thumbnail
    pixels_per_unit: float | None
    """None where coordinates are in microns, and nothing gives the slide's resolution."""
    origin: tuple[int, int] = (0, 0)
    patches: list[Image.Image] = field(default_factory=list)


def view_slide(path: Path, request: ViewRequest, slots: Slots) -> View:
    with open_slide(path) as slide:
        factor = 1 / request.mpp.settle(slide.stated_mpp) if request.in_microns else 1
        if (request.furthest * factor > slide.size).any():
            raise BadFileError("is smaller than the area of its patches, so the features are from another slide")
        thumbnail, side = Thumbnail.of(read_overview(slide)), max(1, round(request.side * factor))
        corners = np.rint(request.top * factor).astype(int).tolist()
        patches = [slide.read((x, y, side, side), (_SHOWN_SIDE, _SHOWN_SIDE)) for x, y in corners]
        return View(Thumbnail(thumbnail.image, thumbnail.scale * factor), factor, slide.origin, patches)


def view_without_slide(request: ViewRequest) -> View:
    factor = request.mpp.value and 1 / request.mpp.value if request.in_microns else 1
    return View(Thumbnail.blank(request.furthest, request.side), factor)
