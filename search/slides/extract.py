"""From one slide to its features."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...data_io.errors import InputError
from ...data_io.slides.patches import Patch, Positions, Sampler
from ...data_io.slides.readers import open_slide
from ...data_io.slides.resolution import GivenMpp
from ...data_io.sources import BadFileError
from ...models.encoders.encoder import Encoder
from ...models.encoders.stain import Macenko
from .pictures import draw_sampling
from .settings import Extraction

_STAIN_PATCHES = 64
_NOTABLE_ENLARGEMENT = 1.1


@dataclass(frozen=True)
class SlideFacts:
    stated_mpp: tuple[float, float] | None
    mpp: float
    side: int
    """Of a patch, in pixels of level 0."""
    patches: int
    tissue_mm2: float
    remarks: tuple[str, ...]
    """Each continues a sentence about the slides to which it applies."""


@dataclass(frozen=True)
class Extracted:
    features: NDArray[np.float32]
    xy: Positions
    thumbnail: bytes
    facts: SlideFacts


class NoTissueError(BadFileError):
    def __init__(self, message: str, thumbnail: bytes | None = None) -> None:
        super().__init__(message)
        self.thumbnail = thumbnail


def extract(path: Path, given: GivenMpp, settings: Extraction, encoder: Encoder, threads: int = 1) -> Extracted:
    """`threads` read while the encoder works. Raises BadFileError."""
    with open_slide(path) as slide:
        mpp = given.settle(slide.stated_mpp)
        side = max(1, round(settings.patch_size * settings.target_mpp / mpp))
        sampler = Sampler.of(slide, side, settings.patch_size, settings.min_tissue, settings.tissue_threshold)
        stain = _fit_stain(sampler, settings, threads)
        positions, features = [], []
        with closing(sampler.patches(settings.patches, settings.seed, encoder.prepare, threads)) as patches:
            for xy, pixels in _batches(patches, encoder.batch_size):
                positions.append(xy)
                features.append(encoder(pixels, stain))
    tissue = sampler.tissue
    if not features:
        raise NoTissueError(
            f"has no patch that is {settings.min_tissue:.0%} tissue (if it is pale or grey, set --min-tissue or "
            "--tissue-threshold)",
            draw_sampling(tissue, np.empty((0, 2)), side),
        )
    xy, bag = np.concatenate(positions), np.concatenate(features)
    if not np.isfinite(bag).all():
        raise InputError(f"{settings.encoder} gives NaN or infinity on {path}. Check its weights.")
    area = np.count_nonzero(tissue.mask) * (tissue.overview.step * mpp / 1000) ** 2
    remarks = slide.remarks + tuple(_remarks(settings, len(xy), mpp))
    facts = SlideFacts(slide.stated_mpp, mpp, side, len(xy), float(area), remarks)
    return Extracted(bag, xy, draw_sampling(tissue, xy, side), facts)


def _fit_stain(sampler: Sampler, settings: Extraction, threads: int) -> Macenko | None:
    """One estimate for the slide: a single patch often shows one stain only."""
    if settings.stain == "none":
        return None
    sample = [pixels[::4, ::4] for _, pixels in sampler.patches(_STAIN_PATCHES, settings.seed, threads=threads)]
    return Macenko.fit(np.stack(sample)) if sample else None


def _batches(patches: Iterator[Patch], size: int) -> Iterator[tuple[Positions, NDArray[np.uint8]]]:
    while batch := list(islice(patches, size)):
        yield np.stack([xy for xy, _ in batch]), np.stack([pixels for _, pixels in batch])


def _remarks(settings: Extraction, patches: int, mpp: float) -> Iterator[str]:
    if settings.patches and patches < settings.patches:
        yield f"had too little tissue for {settings.patches:,} patches"
    if mpp > _NOTABLE_ENLARGEMENT * settings.target_mpp:
        yield f"had coarser pixels than --target-mpp {settings.target_mpp:g}, so patches were enlarged"
