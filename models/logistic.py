"""Small logistic regressions under many weightings at once, as a bootstrap needs them."""

import numpy as np
from numpy.typing import NDArray

_MOST_STEPS = 40
_CONVERGED = 1e-8
# In log-odds. A longer Newton step overshoots where predictions are sure and wrong.
_LONGEST_STEP = 4


def logistic_regressions(
    design: NDArray[np.float64],
    outcome: NDArray[np.bool_],
    weights: NDArray[np.float64],
    offset: NDArray[np.float64] | float = 0.0,
) -> NDArray[np.float64]:
    """A row of coefficients for each row of `weights`. NaN where there is no best fit, as when the classes separate."""
    terms = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    coefficients, going = np.zeros((len(weights), terms)), np.arange(len(weights))
    for _ in range(_MOST_STEPS):
        risk = (1 + np.tanh((coefficients[going] @ design.T + offset) / 2)) / 2
        gradient = (weights[going] * (outcome - risk)) @ design
        curvature = ((weights[going] * risk * (1 - risk)) @ products).reshape(-1, terms, terms)
        is_flat = np.linalg.det(curvature) < 1e-12
        curvature[is_flat] = np.eye(terms)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        length = np.sqrt(((step @ design.T) ** 2).mean(axis=1))
        coefficients[going] += step / np.maximum(1, length / _LONGEST_STEP)[:, None]
        coefficients[going[is_flat]] = np.nan
        going = going[(length > _CONVERGED) & ~is_flat]
        if not len(going):
            break
    coefficients[going] = np.nan
    return coefficients
