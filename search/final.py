"""The folder that a rerun leaves for one config."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
CONFIG_FILE = "config.yaml"
SEEN_FILE = "seen.arrow"
"""`id`, `patient` and `content_hash` of the items that trained the model or set its temperature."""
FEATURES_FILE = "features.arrow"
"""`label` and `embedding` of some held-out items under the first member."""


def probability_columns(logits: NDArray[np.float32], classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    for row in softmax(logits.astype(np.float64), axis=1):
        yield {"predicted": classes[row.argmax()]} | {
            f"p_{name}": float(value) for name, value in zip(classes, row, strict=True)
        }
