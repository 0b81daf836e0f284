"""Classification metrics under many weightings of the same predictions at once.

A row of weights is one split, or one bootstrap resample. Scoring them together is what makes
per-split scores and intervals cheap.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Metric = Literal[
    "accuracy",
    "balanced_accuracy",
    "f1",
    "precision",
    "recall",
    "auc",
    "auprc",
    "ece",
    "nll",
    "brier",
    "sensitivity",
    "specificity",
]
TWO_CLASS_METRICS = ("sensitivity", "specificity")
ECE_BINS = 15


def metric_names(classes: int) -> list[Metric]:
    return [name for name in get_args(Metric) if classes == 2 or name not in TWO_CLASS_METRICS]


def sign(metric: str) -> int:
    """1 where higher is better, else -1."""
    return -1 if metric in ("ece", "nll", "brier") else 1


def confidence_bins(confidence: Floats, bins: int = ECE_BINS) -> NDArray[np.int64]:
    """Bin m holds the confidences in (m / bins, (m + 1) / bins]."""
    return np.searchsorted(np.arange(1, bins) / bins, confidence, side="left")


def mean_of_defined(values: Floats, axis: int) -> Floats:
    """`nanmean` without its warning for a slice that has no value."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


class Scores:
    """`Scores(...)[metric]` has one value per row of `weights`, NaN where the metric is undefined.

    With two classes the second is the positive one.
    """

    def __init__(
        self,
        labels: NDArray[np.int64],
        probabilities: Floats,
        weights: Floats | None = None,
        bins: int = ECE_BINS,
    ) -> None:
        self._labels = labels
        self._probabilities = probabilities
        self._weights = np.ones((1, len(labels))) if weights is None else weights
        self._bins = bins
        self._classes = probabilities.shape[1]
        self._predicted = probabilities.argmax(axis=1)

    def __getitem__(self, metric: str) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return getattr(self, f"_{metric}")()

    @cached_property
    def confusion(self) -> Floats:
        """(weightings, true class, predicted class)"""
        cells = self._sum_by(self._labels * self._classes + self._predicted, self._classes**2, self._weights)
        return cells.reshape(-1, self._classes, self._classes)

    def _accuracy(self) -> Floats:
        return self._mean(self._predicted == self._labels)

    def _nll(self) -> Floats:
        of_true_class = self._probabilities[np.arange(len(self._labels)), self._labels]
        return self._mean(-np.log(np.maximum(of_true_class, np.finfo(np.float64).eps)))

    def _brier(self) -> Floats:
        squared_error = ((self._probabilities - np.eye(self._classes)[self._labels]) ** 2).sum(axis=1)
        return self._mean(squared_error / 2 if self._classes == 2 else squared_error)

    def _ece(self) -> Floats:
        confidence = self._probabilities.max(axis=1)
        gaps = self._weights * ((self._predicted == self._labels) - confidence)
        by_bin = self._sum_by(confidence_bins(confidence, self._bins), self._bins, gaps)
        return np.abs(by_bin).sum(axis=1) / self._weights.sum(axis=1)

    def _balanced_accuracy(self) -> Floats:
        return mean_of_defined(self._recall_by_class(), axis=1)

    def _sensitivity(self) -> Floats:
        return self._recall_by_class()[:, 1]

    def _specificity(self) -> Floats:
        return self._recall_by_class()[:, 0]

    def _precision(self) -> Floats:
        return self._class_weighted[0]

    def _recall(self) -> Floats:
        return self._class_weighted[1]

    def _f1(self) -> Floats:
        return self._class_weighted[2]

    def _auc(self) -> Floats:
        def area(positives: Floats, negatives: Floats) -> Floats:
            outranking = positives.cumsum(axis=1) - positives / 2
            return (negatives * outranking).sum(axis=1) / (positives.sum(axis=1) * negatives.sum(axis=1))

        return self._one_versus_rest(area)

    def _auprc(self) -> Floats:
        def area(positives: Floats, negatives: Floats) -> Floats:
            precision = np.nan_to_num(positives.cumsum(axis=1) / (positives + negatives).cumsum(axis=1))
            return (positives * precision).sum(axis=1) / positives.sum(axis=1)

        return self._one_versus_rest(area)

    def _mean(self, values: NDArray[np.generic]) -> Floats:
        return self._weights @ values.astype(np.float64) / self._weights.sum(axis=1)

    def _recall_by_class(self) -> Floats:
        return np.diagonal(self.confusion, axis1=1, axis2=2) / self.confusion.sum(axis=2)

    @cached_property
    def _class_weighted(self) -> Floats:
        """Precision, recall and F1. Each weighting gets classes of its own, so one call serves all."""
        from sklearn.metrics import precision_recall_fscore_support

        weighting, true, predicted = np.indices(self.confusion.shape).reshape(3, -1)
        by_class = precision_recall_fscore_support(
            weighting * self._classes + true,
            weighting * self._classes + predicted,
            sample_weight=self.confusion.ravel(),
            zero_division=0,  # pyright: ignore[reportArgumentType]
        )
        *values, support = np.reshape(np.array(by_class), (4, -1, self._classes))
        return (np.array(values) * support).sum(axis=2) / support.sum(axis=1)

    def _one_versus_rest(self, area: Callable[[Floats, Floats], Floats]) -> Floats:
        """The mean over classes of `area`, given the weight of each side at each falling threshold."""
        areas = []
        for positive in [1] if self._classes == 2 else range(self._classes):
            thresholds, rank = np.unique(-self._probabilities[:, positive], return_inverse=True)
            cells = rank + len(thresholds) * (self._labels != positive)
            areas.append(area(*np.hsplit(self._sum_by(cells, 2 * len(thresholds), self._weights), 2)))
        return mean_of_defined(np.array(areas), axis=0)

    @staticmethod
    def _sum_by(groups: NDArray[np.int64], count: int, values: Floats) -> Floats:
        return np.array([np.bincount(groups, row, count) for row in values])
