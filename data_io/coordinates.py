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
