"""Placing patches on the tissue, and reading them ahead of whoever uses them."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..reading import read_ahead
from ..sources import BadFileError
from .readers import Slide
from .tissue import Tissue, find_tissue, read_overview

Positions = NDArray[np.int64]
"""A row (x, y) per patch: its top left corner, in pixels of level 0."""
Patch = tuple[Positions, NDArray[np.uint8]]

_MASK_PIXELS_PER_SIDE = 8
_DRAWS_PER_PATCH = 8
_READ_TOGETHER = 16


@dataclass(frozen=True)
class Sampler:
    slide: Slide
    tissue: Tissue
    side: int
    """Of a patch, in pixels of level 0."""
    size: int
    """Of a patch, once it is read."""
    min_tissue: float
    fits: NDArray[np.bool_]
    """For each pixel of the mask, whether a patch that starts there has enough tissue."""

    @staticmethod
    def of(slide: Slide, side: int, size: int, min_tissue: float, threshold: int | None) -> "Sampler":
        if min(slide.size) < side:
            width, height = slide.size
            raise BadFileError(f"has {width} x {height} pixels, which is less than one patch of {side} x {side}")
        tissue = find_tissue(read_overview(slide, max(1, side // _MASK_PIXELS_PER_SIDE)), threshold)
        window = max(1, side // tissue.overview.step)
        sums = np.pad(tissue.mask, ((1, 0), (1, 0))).cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32)
        covered = sums[window:, window:] - sums[:-window, window:] - sums[window:, :-window] + sums[:-window, :-window]
        return Sampler(slide, tissue, side, size, min_tissue, covered >= min_tissue * window**2)

    def patches(
        self, count: int | None, seed: int, prepare: Callable[[Image.Image], Any] = np.asarray, threads: int = 1
    ) -> Generator[Patch, None, None]:
        """`count` patches placed uniformly at random, or the whole grid, as `prepare` makes them.

        Random patches may overlap, so there are never more than fit on the tissue side by side.
        """
        candidates = self._grid()
        wanted = len(candidates)
        if count is not None:
            wanted = min(count, max(1, wanted))
            candidates = self._random(wanted * _DRAWS_PER_PATCH, seed)
        while wanted and len(candidates):
            taken, candidates = candidates[:wanted], candidates[wanted:]
            # In the order of the file, neighbours share decoded tiles.
            groups = np.split(taken[np.lexsort(taken.T)], range(_READ_TOGETHER, len(taken), _READ_TOGETHER))
            # Closing it waits for the threads, which must end before the slide does.
            with closing(
                read_ahead(partial(self._read, prepare=prepare), groups, threads, 2 + 2 * threads)
            ) as readings:
                for _, reading in readings:
                    wanted -= len(reading.result())
                    yield from reading.result()

    def _grid(self) -> Positions:
        xs, ys = (np.arange(0, length - self.side + 1, self.side) for length in self.slide.size)
        step = self.tissue.overview.step
        rows, columns = np.nonzero(self.fits.take(ys // step, 0, mode="clip").take(xs // step, 1, mode="clip"))
        return np.column_stack([xs[columns], ys[rows]])

    def _random(self, draws: int, seed: int) -> Positions:
        cells, step = np.flatnonzero(self.fits), self.tissue.overview.step
        if not len(cells):
            return np.empty((0, 2), np.int64)
        random = np.random.default_rng(seed)
        rows, columns = np.divmod(cells[random.integers(len(cells), size=draws)], self.fits.shape[1])
        positions = np.column_stack([columns, rows]) * step + random.integers(step, size=(draws, 2))
        positions = np.minimum(positions, np.array(self.slide.size) - self.side)
        return positions[np.sort(np.unique(positions, axis=0, return_index=True)[1])]

    def _read(self, positions: Positions, prepare: Callable[[Image.Image], Any]) -> list[Patch]:
        patches = []
        for position in positions:
            image = self.slide.read((*position.tolist(), self.side, self.side), (self.size, self.size))
            # The mask is too coarse to see small gaps, so the patch's own pixels have the last word.
            green = np.asarray(image.getchannel("G"))
            if np.count_nonzero(green < self.tissue.threshold) >= self.min_tissue * green.size:
                patches.append((position, prepare(image)))
        return patches
