"""The folder that a rerun leaves for one config."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .predictions import Cases
from .resampling import bootstrap, interval

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
CONFIG_FILE = "config.yaml"
SEEN_FILE = "seen.arrow"
"""`id`, `patient` and `content_hash` of the items that trained the model or set its temperature."""
FEATURES_FILE = "features.arrow"
"""`label` and `embedding` of some held-out items under the first member."""


def scores_with_intervals(cases: Cases) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """Each metric, and its 95% interval over patients."""
    metrics, pooled = cases.summary().metrics, cases.scores()
    intervals = {}
    for name, resamples in bootstrap(cases, list(metrics)).items():
        # Resamples pool the folds, and the score is a mean over them.
        low, high = np.clip(
            np.array(interval(resamples)) + metrics[name] - pooled[name][0], 0, np.inf if name == "nll" else 1
        )
        intervals[name] = (float(low), float(high))
    return metrics, intervals


def probability_columns(logits: NDArray[np.float32], classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    for row in softmax(logits.astype(np.float64), axis=1):
        yield {"predicted": classes[row.argmax()]} | {
            f"p_{name}": float(value) for name, value in zip(classes, row, strict=True)
        }
