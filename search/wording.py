"""Metrics, settings and numbers as a reader sees them."""

from pathlib import PurePath
from typing import Any

from ..models.metrics import METRICS
from .terms import Terms


def axis_title(metric: str, terms: Terms) -> str:
    return f"{terms.title(metric)} ({'higher' if METRICS[metric].sign > 0 else 'lower'} is better)"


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
