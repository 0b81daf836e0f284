"""Bootstrap resamples of patients."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...models.scores import Floats
from .predictions import Cases

RESAMPLES = 1000
_CELLS_AT_ONCE = 2**22


@lru_cache(maxsize=2)
def patient_counts(patients: int, resamples: int = RESAMPLES) -> Floats:
    """(resamples, patients): how often each patient is drawn."""
    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(resamples))
    counts = np.array(list(draws), dtype=np.float64, order="F")
    counts.flags.writeable = False
    return counts


def left_out(patients: int) -> Floats:
    """(resamples, patients): 1 where the resample did not draw the patient."""
    return (patient_counts(patients) == 0).astype(np.float64)


def resampled(cases: Cases, patients: np.ndarray, counts: Floats, metrics: Sequence[str]) -> dict[str, Floats]:
    """Each metric for each row of `counts`. Its columns are the sorted `patients`."""
    columns = np.searchsorted(patients, cases.patients)
    chunks = np.array_split(counts, min(len(counts), 1 + len(counts) * len(columns) // _CELLS_AT_ONCE))
    parts = [cases.weighted(metrics, chunk[:, columns]) for chunk in chunks]
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in metrics}


def bootstrap(cases: Cases, metrics: Sequence[str], resamples: int = RESAMPLES) -> dict[str, Floats]:
    patients = np.unique(cases.patients)
    return resampled(cases, patients, patient_counts(len(patients), resamples), metrics)
