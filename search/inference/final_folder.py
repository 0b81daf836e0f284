"""The folder that a rerun leaves for one config."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FINAL_FORMAT = 1
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
CONFIG_FILE = "config.yaml"
SEEN_FILE = "seen.arrow"
"""`id`, `patient` and `content_hash` of the items that trained the model or set its temperature."""
FEATURES_FILE = "features.arrow"
"""`label` and `embedding` of some held-out items under the first member."""


def probability_columns(logits: NDArray[np.float32], classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    import torch  # Its callers have it already, and the report, which reads these names, does not need it.

    names = [f"p_{name}" for name in classes]
    for row, best in zip(torch.tensor(logits).double().softmax(dim=1).tolist(), logits.argmax(axis=1), strict=True):
        yield {"predicted": classes[best]} | dict(zip(names, row, strict=True))
