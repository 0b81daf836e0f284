"""Metrics, settings and numbers as a reader sees them."""

from pathlib import PurePath
from typing import Any

from ..models.metrics import sign

_METRICS = {"auc": "AUC", "auprc": "AUPRC", "ece": "ECE", "nll": "NLL", "f1": "F1", "brier": "Brier score"}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def axis_title(metric: str) -> str:
    return f"{metric_name(metric)} ({'higher' if sign(metric) > 0 else 'lower'} is better)"


def shareable(value: Any) -> Any:
    """A setting without the folders of a path, which can name a person or a study."""
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value


def setting(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.3g}" if isinstance(value, float) else str(shareable(value))


def last_part(name: str) -> str:
    return name.rpartition(".")[2]


def cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
