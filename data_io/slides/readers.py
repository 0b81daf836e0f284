"""Opening a slide with the library that reads its format. Only pixels and the resolution are taken from it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from ..errors import InputError
from ..image_files import MAX_PIXELS, read_image
from ..sources import IMAGE_SUFFIXES, BadFileError, blaming_the_file

Size = tuple[int, int]
Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels of level 0."""

_SLIDEIO_DRIVERS = {".vsi": "VSI", ".czi": "CZI", ".qptiff": "QPTIFF", ".ome.tif": "OMETIFF", ".ome.tiff": "OMETIFF"}
# Levels are rarely exact powers of two: 4.0003 must serve for 4.
_LEVEL_TOLERANCE = 1.01


class Slide(ABC):
    size: Size
    downsamples: Sequence[float] = (1.0,)
    stated_mpp: tuple[float, float] | None = None
    """Microns per pixel along x and y, as the file claims."""
    origin: tuple[int, int] = (0, 0)
    """Where the scanned area starts. QuPath counts from there."""
    remarks: tuple[str, ...] = ()

    def level_for(self, scale: float) -> int:
        """The coarsest level that need not be enlarged to give one pixel for `scale` pixels of level 0."""
        return max(0, sum(downsample <= scale * _LEVEL_TOLERANCE for downsample in self.downsamples) - 1)

    def read(self, box: Box, size: Size, resample: Image.Resampling = Image.Resampling.BILINEAR) -> Image.Image:
        """The box as an RGB image of `size`. Several threads may read at once."""
        with blaming_the_file():
            image = self._read(box, self.level_for(box[2] / size[0]))
        return image if image.size == size else image.resize(size, resample)

    @abstractmethod
    def _read(self, box: Box, level: int) -> Image.Image: ...

    def _size_at(self, box: Box, level: int) -> Size:
        return max(1, round(box[2] / self.downsamples[level])), max(1, round(box[3] / self.downsamples[level]))


@contextmanager
def open_slide(path: Path) -> Iterator[Slide]:
    """Raises BadFileError. A corrupt file can also crash the process, so call it in one that may be lost."""
    import openslide

    name = path.name.lower()
    driver = next((driver for suffix, driver in _SLIDEIO_DRIVERS.items() if name.endswith(suffix)), None)
    with ExitStack() as stack:
        with blaming_the_file():
            path.open("rb").close()  # The libraries call a file that may not be read an unknown format.
            if driver:
                slide = _Scene(stack.enter_context(_slideio(path).open_slide(str(path), driver)))
            elif openslide.OpenSlide.detect_format(path):
                slide = _Pyramid(stack.enter_context(openslide.OpenSlide(path)))
            elif name.endswith(IMAGE_SUFFIXES):
                slide = _FlatImage(path)
            else:
                # No falling back to Pillow, which would open whatever preview the file starts with.
                raise BadFileError("is not a slide that OpenSlide reads, and may be truncated")
        yield slide


class _Pyramid(Slide):
    def __init__(self, handle: Any) -> None:
        self._handle, properties = handle, handle.properties
        self.size, self.downsamples = handle.dimensions, handle.level_downsamples
        if x := properties.get("openslide.mpp-x"):
            self.stated_mpp = float(x), float(properties.get("openslide.mpp-y", x))
        self.origin = int(properties.get("openslide.bounds-x", 0)), int(properties.get("openslide.bounds-y", 0))

    def _read(self, box: Box, level: int) -> Image.Image:
        region = self._handle.read_region(box[:2], level, self._size_at(box, level))
        if region.getchannel("A").getextrema()[0] < 255:
            # What was not scanned is transparent, and would turn black.
            region = Image.alpha_composite(Image.new("RGBA", region.size, "white"), region)
        return region.convert("RGB")


class _Scene(Slide):
    """The largest of a file's finest scans. Olympus files also hold an overview, and often the label."""

    def __init__(self, file: Any) -> None:
        scenes = [scene for scene in map(file.get_scene, range(file.num_scenes)) if _is_rgb(scene)]
        if not scenes:
            raise BadFileError("holds no scan in 8-bit RGB: fluorescence is not supported")
        finest = min((scene.resolution[0] for scene in scenes if scene.resolution[0] > 0), default=0)
        scans = [scene for scene in scenes if finest <= scene.resolution[0] <= 1.5 * finest]
        self._scene = scene = max(scans, key=lambda scene: scene.size[0] * scene.size[1])
        self._lock = threading.Lock()
        self.size = scene.size
        levels = [scene.get_zoom_level_info(level) for level in range(scene.num_zoom_levels)]
        if levels and _fills_part_of_a_tile(levels[0]):
            raise BadFileError("is smaller than one of its own tiles: save it as PNG")
        self.downsamples = sorted(1 / level.scale for level in levels if not _fills_part_of_a_tile(level)) or (1.0,)
        if finest:
            self.stated_mpp = 1e6 * scene.resolution[0], 1e6 * (scene.resolution[1] or scene.resolution[0])
        if len(scans) > 1:
            self.remarks = ("had several scanned areas, of which only the largest was read",)

    def _read(self, box: Box, level: int) -> Image.Image:
        with self._lock:
            return Image.fromarray(self._scene.read_block(box, self._size_at(box, level)))


class _FlatImage(Slide):
    """An image without tiles, which is held whole."""

    def __init__(self, path: Path) -> None:
        try:
            with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as image:
                dpi, turned = image.info.get("dpi"), image.getexif().get(ExifTags.Base.Orientation, 1) > 4
                # Pillow reports a TIFF's size as it is shown, and that of other formats as stored.
                self.size = (image.height, image.width) if turned and image.format != "TIFF" else image.size
                largest = max(page.width * page.height for page in ImageSequence.Iterator(image))
        except Image.DecompressionBombError:
            largest, dpi = MAX_PIXELS + 1, None
        if largest > MAX_PIXELS or largest > self.size[0] * self.size[1]:
            fault = f"has over {MAX_PIXELS:,} pixels and no tiles" if largest > MAX_PIXELS else "starts with a preview"
            raise BadFileError(f"{fault}: convert it with `vips tiffsave --tile --pyramid`")
        # Pillow gives 1 dpi for a TIFF without the tag.
        if dpi and min(dpi) > 1:
            self.stated_mpp = 25_400 / float(dpi[0]), 25_400 / float(dpi[1])
        self._path, self._pixels, self._lock = path, None, threading.Lock()

    def _read(self, box: Box, level: int) -> Image.Image:
        with self._lock:
            if self._pixels is None:
                pixels = read_image(self._path, max_side=None).array
                self._pixels = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        x, y, width, height = box
        return self._pixels.crop((x, y, x + width, y + height))


def _is_rgb(scene: Any) -> bool:
    return scene.num_channels == 3 and scene.get_channel_data_type(0) == np.uint8


def _fills_part_of_a_tile(level: Any) -> bool:
    """slideio 2.10 gives wrong pixels for such a level of an OME-TIFF."""
    size, tile = (level.size.width, level.size.height), (level.tile_size.width, level.tile_size.height)
    return size != tile and size[0] <= tile[0] and size[1] <= tile[1]


def _slideio(path: Path) -> Any:
    try:
        import slideio
    except ImportError as error:
        raise InputError(
            f"{path} needs the slideio package, which has no build for this platform or is not installed. "
            "Install it, or convert the file to a pyramidal TIFF."
        ) from error
    slideio.set_log_level("FATAL")
    return slideio
