"""Writing pyramidal slides for tests and benchmarks."""

import numpy as np
import tifffile
from PIL import Image

GLASS = 243
EOSIN, HAEMATOXYLIN = (225, 140, 190), (110, 60, 160)


def tissue(height, width, colour=EOSIN, seed=0):
    """Stained pixels with nuclei, different in each place."""
    random = np.random.default_rng(seed)
    nuclei = random.random((height // 8 + 1, width // 8 + 1, 1)) ** 4
    share = nuclei.repeat(8, 0).repeat(8, 1)[:height, :width]
    return (np.array(colour) * (1 - share) + np.array((70, 30, 120)) * share).astype(np.uint8)


def section(side=768, margin=128, seed=0):
    """A square of tissue on glass."""
    pixels = np.full((side, side, 3), GLASS, np.uint8)
    pixels[margin:-margin, margin:-margin] = tissue(side - 2 * margin, side - 2 * margin, seed=seed)
    return pixels


def resolution_tags(mpp):
    return {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"} if mpp else {}


def write_slide(path, pixels, mpp=0.5, compression="zlib", downsamples=(1, 4)):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    with tifffile.TiffWriter(path) as file:
        for downsample in downsamples:
            file.write(
                np.asarray(image.reduce(downsample)),
                tile=(256, 256),
                photometric="rgb",
                compression=compression,
                subfiletype=int(downsample > 1),
                metadata=None,
                **resolution_tags(mpp and mpp * downsample),
            )
    return path


def write_repeating_slide(path, pattern, side, mpp, downsamples=(1, 4, 16, 64)):
    """A JPEG slide of any size, with glass around a disc of tissue. Each different tile is compressed once."""
    import imagecodecs  # Here, so that the GPU tests run on a host without it.

    glass = imagecodecs.jpeg8_encode(np.full((256, 256, 3), GLASS, np.uint8), level=80)

    def tiles(downsample):
        small = np.asarray(Image.fromarray(pattern).reduce(downsample))
        period = max(1, len(small) // 256)
        small = np.tile(small, (max(1, 256 // len(small)),) * 2 + (1,))
        squares = [square for strip in np.split(small, period) for square in np.split(strip, period, axis=1)]
        encoded = [imagecodecs.jpeg8_encode(np.ascontiguousarray(square), level=80) for square in squares]
        count = -(-side // downsample // 256)
        for row, column in np.ndindex(count, count):
            inside = np.hypot(row + 0.5 - count / 2, column + 0.5 - count / 2) < 0.45 * count
            yield encoded[row % period * period + column % period] if inside else glass

    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for downsample in downsamples:
            file.write(
                tiles(downsample),
                shape=(side // downsample, side // downsample, 3),
                dtype=np.uint8,
                tile=(256, 256),
                photometric="ycbcr",
                subsampling=(2, 2),
                compression="jpeg",
                subfiletype=int(downsample > 1),
                metadata=None,
                **resolution_tags(mpp * downsample),
            )
    return path
