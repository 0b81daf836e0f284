"""Decoding one image to (height, width, 1 or 3) uint8."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from .sources import BadFileError, Content

MAX_PIXELS = 80_000_000
DEFAULT_MAX_SIDE = 1024


def read_image(path: Path, *, max_side: int | None = DEFAULT_MAX_SIDE) -> Content:
    """The result depends on this file alone, so that prediction sees an image as training did."""
    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as opened:
            _require_one_small_image(opened)
            image, remarks = _eight_bit(ImageOps.exif_transpose(opened))
    except (BadFileError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except Exception as error:  # Each decoder has its own ways to fail on a broken file.
        raise BadFileError(f"cannot be read as PNG, JPEG or TIFF, and may be truncated ({error})") from error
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


def _eight_bit(image: Image.Image) -> tuple[Image.Image, tuple[str, ...]]:
    if image.mode.startswith(("I", "F")):
        return _rescaled(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        # Dropping alpha would turn the empty background black, and it would pass for tissue.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode), ()


def _rescaled(image: Image.Image) -> tuple[Image.Image, tuple[str, ...]]:
    """Pillow's own conversion clips deep grey values at 255."""
    values = np.asarray(image, np.float32)
    low, high = values.min(), values.max()
    # X-ray detectors put 12 bits in 16-bit files, and the full range would leave them 16 grey levels.
    white = 1 if image.mode == "F" else 4095 if high <= 4095 else 65535
    if not 0 <= low <= high <= white:
        raise BadFileError(f"has values from {low:g} to {high:g}, outside 0 to {white}: save it with 8 or 16 bits")
    pixels = np.rint(values * (255 / white)).astype(np.uint8)
    return Image.fromarray(pixels), (f"scaled to 8 bits with {white} as white",)
