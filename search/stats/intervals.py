"""95% intervals, which allow for few patients, a rare class and few hospitals."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ...models.metrics import METRICS
from ...models.scores import Floats
from .bootstrap import bootstrap
from .predictions import Cases

Z_95 = 1.96
Interval = tuple[float, float]


def scores_with_intervals(
    cases: Cases, names: Sequence[str] | None = None
) -> tuple[dict[str, float], dict[str, Interval]]:
    """Each metric, and its 95% interval. One that most resamples leave undefined is left out."""
    metrics = cases.summary(names).metrics
    resamples = bootstrap(cases, list(metrics))
    metrics = {name: score for name, score in metrics.items() if np.isfinite(resamples[name]).mean() > 0.5}
    return metrics, {name: _interval(resamples[name], name, score, cases) for name, score in metrics.items()}


def interval_from_error(score: float, error: float, metric: str, cases: Cases) -> Interval:
    """For a share it is Wilson's, on as many cases as would give this standard error, and no more than there are."""
    lowest, highest = METRICS[metric].bounds
    if not METRICS[metric].sample:
        return max(score - Z_95 * error, lowest), min(score + Z_95 * error, highest)
    size = _effective_sample_size(cases, metric)
    if error > 0 and 0 < score < 1:
        size = min(size, score * (1 - score) / error**2)
    return wilson_interval(score, size)


def wilson_interval(score: float, size: float) -> Interval:
    weight = Z_95**2 / size
    centre, margin = score + weight / 2, math.sqrt(weight * score * (1 - score) + weight**2 / 4)
    return max((centre - margin) / (1 + weight), 0), min((centre + margin) / (1 + weight), 1)


def without_each_site(cases: Cases, metric: str) -> Floats:
    """The score with each held-out site left out in turn. Empty unless whole sites were held out."""
    if cases.sites is None:
        return np.empty(0)
    return cases.weighted([metric], (cases.sites != np.unique(cases.sites)[:, None]).astype(np.float64))[metric]


def error_over_sites(scores: Floats, confidence: float = 0.975) -> float:
    """The jackknife's standard error, widened by Student's t for the few sites. `scores` is `without_each_site`'s.

    Patients of one hospital rise and fall together, so resampling patients alone understates the doubt.
    """
    defined = scores[np.isfinite(scores)]
    if len(defined) < 2:
        return 0.0
    widening = stdtrit(len(defined) - 1, confidence) / stdtrit(np.inf, confidence)
    return float(widening * np.sqrt((len(defined) - 1) * defined.var()))


def _interval(resamples: Floats, metric: str, score: float, cases: Cases) -> Interval:
    """The central 95% of the resamples, or the interval over sites where that is wider.

    Resamples of a near-perfect score hardly vary, however few the patients, so a share's is at least Wilson's.
    """
    defined, (lowest, highest) = resamples[np.isfinite(resamples)], METRICS[metric].bounds
    # Resampling inflates ECE. A regression's coefficients have long tails, so their mean is no guide.
    shift = score - defined.mean() if math.isfinite(lowest) else 0
    low, high = np.quantile(defined, [0.025, 0.975]) + shift
    least = interval_from_error(score, error_over_sites(without_each_site(cases, metric)), metric, cases)
    return float(max(min(low, least[0]), lowest)), float(min(max(high, least[1]), highest))


def _effective_sample_size(cases: Cases, metric: str) -> float:
    """A metric that weighs the classes equally is about as uncertain as its rare ones."""

    def patients(rows: NDArray[np.bool_]) -> int:
        return max(1, len(np.unique(cases.patients[rows])))

    positive = cases.rules.positive
    match METRICS[metric].sample:
        case "positives":
            return patients(cases.labels == positive)
        case "negatives":
            return patients(cases.labels != positive)
        case "called positive":
            return patients(cases.predicted == positive)
        case "called negative":
            return patients(cases.predicted != positive)
        case "classes":
            sizes = [patients(cases.labels == label) for label in np.unique(cases.labels)]
            return len(sizes) ** 2 / sum(1 / size for size in sizes)
        case _:
            return len(np.unique(cases.patients))
