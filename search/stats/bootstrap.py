"""Bootstrap resamples of patients."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...models.metrics import METRICS
from ...models.scores import Floats
from .predictions import Cases

RESAMPLES = 1000
_CELLS_AT_ONCE = 2**22
_Z = 1.96


@lru_cache(maxsize=2)
def patient_counts(patients: int, resamples: int = RESAMPLES) -> Floats:
    """(resamples, patients): how often each patient is drawn."""
    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(resamples))
    counts = np.array(list(draws), dtype=np.float64, order="F")
    counts.flags.writeable = False
    return counts


def resampled(cases: Cases, patients: np.ndarray, counts: Floats, metrics: Sequence[str]) -> dict[str, Floats]:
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


def interval(resamples: Floats, metric: str, score: float, cases: Cases) -> tuple[float, float]:
    """The central 95% of the resamples, moved so that their mean is `score`.

    Resamples of a near-perfect score hardly vary, however few the patients, so the interval of a metric that
    is a share is at least Wilson's.
    """
    defined = resamples[np.isfinite(resamples)]
    low, high = np.quantile(defined, [0.025, 0.975]) + score - defined.mean() if len(defined) else (0, 1)
    if METRICS[metric].sample:
        weight = _Z**2 / _effective_sample_size(cases, metric)
        centre, margin = score + weight / 2, np.sqrt(weight * score * (1 - score) + weight**2 / 4)
        low, high = min(low, (centre - margin) / (1 + weight)), max(high, (centre + margin) / (1 + weight))
    lowest, highest = METRICS[metric].bounds
    return float(max(low, lowest)), float(min(high, highest))


def _effective_sample_size(cases: Cases, metric: str) -> float:
    """A metric that weighs the classes equally is about as uncertain as its rare ones."""
    sizes = np.array([len(set(cases.patients[cases.labels == label])) for label in np.unique(cases.labels)])
    match METRICS[metric].sample:
        case "positives":
            return float(sizes[-1])
        case "negatives":
            return float(sizes[0])
        case "classes":
            return len(sizes) ** 2 / (1 / sizes).sum()
        case _:
            return len(set(cases.patients))


def scores_with_intervals(
    cases: Cases, names: Sequence[str] | None = None
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """Each metric, and its 95% interval over patients."""
    metrics = cases.summary(names).metrics
    resamples = bootstrap(cases, list(metrics))
    return metrics, {name: interval(resamples[name], name, score, cases) for name, score in metrics.items()}
