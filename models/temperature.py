"""Temperature scaling (Guo et al. 2017)."""

import numpy as np
from numpy.typing import NDArray

from ..data_io.dataset import Indices

_LOG_BOUNDS = (np.log(0.02), np.log(50))


def fit_temperature(logits: NDArray[np.floating], labels: Indices, patients: int) -> float:
    """The divisor of the logits that makes the labels most likely.

    The targets are softened as in Platt scaling. Otherwise a few patients who all happen to be
    classified correctly would drive the temperature to zero.
    """
    from scipy.optimize import minimize_scalar  # Slow to import, and most workers never need it.
    from scipy.special import log_softmax

    classes = logits.shape[1]
    doubt = 1 / (patients + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(logits.astype(np.float64) / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_BOUNDS, method="bounded").x))  # pyright: ignore
