"""Patches and their values in the GeoJSON of QuPath 0.4 and later."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from .colours import heat_colours


def patch_collection(
    xy: NDArray[Any], side: float, measures: Mapping[str, NDArray[Any]], top: Sequence[int]
) -> dict[str, Any]:
    """A tile for each patch, coloured by the first measure, and an annotation for each of the `top`.

    Lengths are in pixels of level 0.
    """
    corners, colours = xy.tolist(), heat_colours(next(iter(measures.values()))).tolist()

    def feature(patch: int, **properties: Any) -> dict[str, Any]:
        x, y = corners[patch]
        ring = [[round(x + right, 2), round(y + down, 2)] for right, down in _corners(side)]
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": properties | {"measurements": {name: float(measures[name][patch]) for name in measures}},
        }

    features = [feature(patch, objectType="tile", color=colour) for patch, colour in enumerate(colours)]
    features += [
        feature(patch, objectType="annotation", name=f"Top {rank}", isLocked=True)
        for rank, patch in enumerate(top, start=1)
    ]
    return {"type": "FeatureCollection", "features": features}


def _corners(side: float) -> list[tuple[float, float]]:
    return [(0, 0), (side, 0), (side, side), (0, side), (0, 0)]
