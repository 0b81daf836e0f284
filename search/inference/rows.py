"""Predictions as the rows of a table."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...data_io.dataset import Dataset
from ...models.scores import Floats
from ..stats.predictions import Rules

PredictionRow = dict[str, Any]


def probability_columns(probabilities: Floats, classes: Sequence[str], rules: Rules) -> Iterator[PredictionRow]:
    names = [f"p_{name}" for name in classes]
    for row, predicted in zip(probabilities.tolist(), rules.predicted(probabilities).tolist(), strict=True):
        yield {"predicted": classes[predicted]} | dict(zip(names, row, strict=True))


def level_of(dataset: Dataset, by_patient: bool) -> str:
    return "patient" if by_patient or dataset.provenance.get("bag_per_patient") else "slide"
