"""Predictions as the rows of a table."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...data_io.dataset import Dataset, Indices
from ...models.scores import Floats

PredictionRow = dict[str, Any]


def probability_columns(probabilities: Floats, predicted: Indices, classes: Sequence[str]) -> Iterator[PredictionRow]:
    names = [f"p_{name}" for name in classes]
    for row, label in zip(probabilities.tolist(), predicted.tolist(), strict=True):
        yield {"predicted": classes[label]} | dict(zip(names, row, strict=True))


def level_of(dataset: Dataset, by_patient: bool) -> str:
    return "patient" if by_patient or dataset.provenance.get("bag_per_patient") else "slide"
