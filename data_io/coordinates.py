"""Where a bag's patches lie on the slide."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Coordinates:
    """One (x, y) row per instance, in the frame that the extractor used.

    Feature files do not record the slide's resolution, so one unit cannot be converted into the other.
    """

    xy: NDArray[np.float64]
    unit: Literal["level0_pixel", "micrometre"] = "level0_pixel"
    anchor: Literal["top_left", "centre"] = "top_left"
    patch_side: float | None = None  # in `unit`, where the file gives it

    def side(self) -> float | None:
        """The stated side, else the commonest step between neighbours: CLAM and Slideflow cut a grid and omit it."""
        if self.patch_side:
            return self.patch_side
        steps = []
        for points in (self.xy, self.xy[:, ::-1]):
            moves = np.diff(points[np.lexsort(points.T)], axis=0)
            steps.append(moves[(moves[:, 1] == 0) & (moves[:, 0] > 0), 0].round(2))
        values, counts = np.unique(np.concatenate(steps), return_counts=True)
        return float(values[counts.argmax()]) if len(values) else None

    def corners(self, side: float) -> NDArray[np.float64]:
        """Each patch's top left."""
        return self.xy - side / 2 if self.anchor == "centre" else self.xy
