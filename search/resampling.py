"""Bootstrap resamples of patients."""

from collections.abc import Sequence

import numpy as np

from ..models.metrics import Floats
from .predictions import Cases

RESAMPLES = 1000
_CELLS_AT_ONCE = 2**22


def patient_counts(patients: int, resamples: int = RESAMPLES, seed: int = 0) -> Floats:
    """(resamples, patients): how often each patient is drawn."""
    random = np.random.default_rng(seed)
    draws = (
        np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(resamples)
    )
    return np.array(list(draws), dtype=np.float64)


def resampled(
    cases: Cases, patients: np.ndarray, counts: Floats, metrics: Sequence[str]
) -> dict[str, Floats]:
    """Each metric, pooled over splits, for each row of `counts`. Its columns are the sorted `patients`."""
    columns = np.searchsorted(patients, cases.patients)
    chunks = np.array_split(counts, min(len(counts), 1 + len(counts) * len(columns) // _CELLS_AT_ONCE))
    values: dict[str, list[Floats]] = {metric: [] for metric in metrics}
    for chunk in chunks:
        scores = cases.scores(chunk[:, columns])
        for metric in metrics:
            values[metric].append(scores[metric])
    return {metric: np.concatenate(parts) for metric, parts in values.items()}


def bootstrap(cases: Cases, metrics: Sequence[str], resamples: int = RESAMPLES) -> dict[str, Floats]:
    patients = np.unique(cases.patients)
    return resampled(cases, patients, patient_counts(len(patients), resamples), metrics)


def interval(values: Floats) -> tuple[float, float]:
    """The central 95% of the values that are defined."""
    low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975])
    return float(low), float(high)
