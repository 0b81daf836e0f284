"""Decoding one image to (height, width, 1 or 3) uint8."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from .sources import BadFileError, Content, Source, blaming_the_file

MAX_PIXELS = 80_000_000
DEFAULT_MAX_SIDE = 1024
_FORMATS = ("PNG", "JPEG", "TIFF")
_WHITE_12_BIT, _WHITE_16_BIT = 4095, 65535


def on_one_scale(sources: Sequence[Source], white_level: int | None = None) -> tuple[list[Source], int | None]:
    """The sources, reading all 16-bit grey with one value as white, and that value. None if there is no such file."""
    white_level = white_level or _white_level(sources)
    if white_level is None:
        return list(sources), None
    return [replace(source, read=partial(source.read, white_level=white_level)) for source in sources], white_level


def _white_level(sources: Sequence[Source]) -> int | None:
    """X-ray detectors put 12 bits in 16-bit files, and the full range would leave them 16 grey levels."""
    level = None
    for source in sources:
        # A broken file is reported when it is read.
        with suppress(Exception), Image.open(source.place, formats=_FORMATS) as image:
            if image.mode.startswith("I"):
                _require_one_small_image(image)
                if _WHITE_12_BIT < np.asarray(image).max() <= _WHITE_16_BIT:
                    return _WHITE_16_BIT
                level = _WHITE_12_BIT
    return level


def read_image(path: Path, *, max_side: int | None = DEFAULT_MAX_SIDE, white_level: int = _WHITE_16_BIT) -> Content:
    """The result depends on this file and the options alone, so that prediction sees an image as training did."""
    with blaming_the_file():
        try:
            with Image.open(path, formats=_FORMATS) as opened:
                _require_one_small_image(opened)
                image, remarks = _eight_bit(ImageOps.exif_transpose(opened), white_level)
        except Image.DecompressionBombError as error:
            raise _too_large() from error
    if max_side and max(image.size) > max_side:
        image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        remarks += (f"scaled down to a longer side of {max_side} pixels",)
    return Content(np.atleast_3d(np.asarray(image)), remarks=remarks)


def _require_one_small_image(image: Image.Image) -> None:
    size = image.size
    if image.width * image.height > MAX_PIXELS:
        raise _too_large()
    # Smaller pages after the first are previews. Pages of the same size are channels or planes.
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        image.seek(1)
        if image.size == size:
            raise BadFileError("is a stack of several pages: save the one that you mean")
        image.seek(0)


def _too_large() -> BadFileError:
    return BadFileError(f"has over {MAX_PIXELS:,} pixels: for a whole slide, extract features or tiles first")


def _eight_bit(image: Image.Image, white_level: int) -> tuple[Image.Image, tuple[str, ...]]:
    if image.mode.startswith(("I", "F")):
        return _rescaled(image, 1 if image.mode == "F" else white_level)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        # Dropping alpha would turn the empty background black, and it would pass for tissue.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode), ()


def _rescaled(image: Image.Image, white: int) -> tuple[Image.Image, tuple[str, ...]]:
    """Pillow's own conversion clips deep grey values at 255."""
    values = np.asarray(image, np.float32)
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= white:
        raise BadFileError(
            f"has values from {low:g} to {high:g}, outside 0 to {white}: rescale it, or save it with 8 bits"
        )
    pixels = np.rint(values * (255 / white)).astype(np.uint8)
    return Image.fromarray(pixels), (f"scaled to 8 bits with {white} as white",)
