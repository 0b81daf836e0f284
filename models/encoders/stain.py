"""Stain normalisation for H&E (Macenko et al. 2009)."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...data_io.sources import BadFileError

# The target that implementations of the method share: the optical densities of haematoxylin and eosin (columns)
# in red, green and blue, and the 99th percentile of each stain's concentration.
_REFERENCE_STAINS = np.array([[0.5626, 0.2159], [0.7201, 0.8012], [0.4062, 0.5581]])
_REFERENCE_STRENGTHS = np.array([1.9705, 1.0308])
_GLASS = 240
_LEAST_DENSITY = 0.15
_LEAST_PIXELS = 100
_LEAST_ANGLE = 0.02


@dataclass(frozen=True)
class Macenko:
    """Unmixing, scaling and remixing the stains is one 3 x 3 map of optical densities."""

    matrix: Tensor

    @staticmethod
    def fit(pixels: NDArray[np.uint8]) -> "Macenko":
        """`pixels` is a sample of one slide's tissue, with RGB last."""
        density = _density(torch.from_numpy(pixels.reshape(-1, 3)).double()).numpy()
        stained = density[(density > _LEAST_DENSITY).all(axis=1)]
        if len(stained) < _LEAST_PIXELS:
            raise BadFileError("is too pale for its stains to be estimated: go without --stain")
        # Through the origin, since densities are sums of the two stains. The first axis is their mean colour.
        plane = np.linalg.eigh(stained.T @ stained)[1][:, [2, 1]]
        plane[:, 0] *= np.sign(plane[:, 0].sum())
        along, across = (stained @ plane).T
        extremes = np.percentile(np.arctan2(across, along), [1, 99])
        if np.ptp(extremes) < _LEAST_ANGLE:
            raise BadFileError("shows one stain only, and --stain macenko is for H&E")
        stains = plane @ np.stack([np.cos(extremes), np.sin(extremes)])
        # Haematoxylin absorbs more red.
        unmix = np.linalg.pinv(stains[:, np.argsort(-stains[0])])
        strengths = np.percentile(density @ unmix.T, 99, axis=0)
        matrix = (_REFERENCE_STAINS * (_REFERENCE_STRENGTHS / strengths)) @ unmix
        return Macenko(torch.from_numpy(matrix.T).float())

    def __call__(self, pixels: Tensor) -> Tensor:
        """RGB last, from 0 to 255."""
        density = _density(pixels.float()) @ self.matrix.to(pixels.device)
        return density.neg_().exp_().mul_(_GLASS).sub_(1).clamp_(0, 255)


def _density(pixels: Tensor) -> Tensor:
    return (pixels + 1).div_(_GLASS).log_().neg_()
