"""Held-out predictions, and their scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ...data_io.dataset import Indices
from ...models.metrics import METRICS, metric_names
from ...models.scores import Floats, Scores, mean_of_defined


@dataclass(frozen=True)
class Predictions:
    """A row for each item that a split held out."""

    splits: Indices
    items: Indices
    logits: NDArray[np.float32]

    @staticmethod
    def gather(parts: Iterable[tuple[int, Indices, NDArray[np.float32]]]) -> "Predictions":
        """From (split number, its items, their logits), in any order."""
        numbers, items, logits = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
        splits = np.repeat(numbers, [len(part) for part in items])
        return Predictions(splits, np.concatenate(items), np.concatenate(logits).astype(np.float32))


@dataclass(frozen=True)
class Summary:
    """The mean of each metric over splits, its deviation, and its value in each. A pooled metric has no deviation."""

    metrics: dict[str, float]
    deviations: dict[str, float]
    by_split: dict[str, Floats]


@dataclass(frozen=True)
class Cases:
    """What gets scored: a row for each slide, or each patient, that a split held out."""

    splits: Indices
    patients: Indices
    labels: Indices
    probabilities: Floats
    ece_bins: int

    def scores(self, weights: Floats | None = None) -> Scores:
        return Scores(self.labels, self.probabilities, weights, self.ece_bins, self.splits)

    def where(self, keep: NDArray[np.bool_]) -> "Cases":
        return Cases(self.splits[keep], self.patients[keep], self.labels[keep], self.probabilities[keep], self.ece_bins)

    @cached_property
    def split_scores(self) -> Scores:
        return self.scores((self.splits == np.unique(self.splits)[:, None]).astype(np.float64))

    @property
    def predicts_one_class(self) -> bool:
        """Whether most splits' models give all their cases the same class."""
        classes_used = (self.split_scores.confusion.sum(axis=1) > 0).sum(axis=1)
        return bool(np.mean(classes_used == 1) > 0.5)

    def summary(self, names: Sequence[str] | None = None) -> Summary:
        """Metrics that no split defines, such as AUC with one class present, are left out."""
        by_split = {name: self.split_scores[name] for name in names or metric_names(self.probabilities.shape[1])}
        metrics, deviations = {}, {}
        for name, values in by_split.items():
            defined = values[np.isfinite(values)]
            pooled = METRICS[name].pooled
            mean = self.scores()[name][0] if pooled else mean_of_defined(values, axis=0)
            if np.isfinite(mean):
                metrics[name] = float(mean)
            if len(defined) > 1 and not pooled:
                deviations[name] = float(defined.std(ddof=1))
        return Summary(metrics, deviations, by_split)


@dataclass(frozen=True)
class Scoring:
    """Each item's label and patient (both as numbers), and how predictions are scored."""

    labels: Indices
    patients: Indices
    by_patient: bool
    ece_bins: int

    @staticmethod
    def of(labels: Indices, patients: Sequence[str] | NDArray[np.str_], score_by: str, ece_bins: int) -> "Scoring":
        return Scoring(labels, np.unique(patients, return_inverse=True)[1], score_by == "patient", ece_bins)

    def cases(self, predictions: Predictions) -> Cases:
        splits, labels, patients = (
            predictions.splits,
            self.labels[predictions.items],
            self.patients[predictions.items],
        )
        probabilities = softmax(predictions.logits.astype(np.float64), axis=1)
        if self.by_patient:
            keys, group = np.unique(np.stack([splits, patients, labels]), axis=1, return_inverse=True)
            sums = np.zeros((keys.shape[1], probabilities.shape[1]))
            np.add.at(sums, group.ravel(), probabilities)
            (splits, patients, labels), probabilities = keys, sums / sums.sum(axis=1, keepdims=True)
        return Cases(splits, patients, labels, probabilities, self.ece_bins)
