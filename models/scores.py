"""Classification metrics under many weightings of the same predictions at once.

A row of weights is one split, or one bootstrap resample. Scoring them together is what makes
per-split scores and intervals cheap.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .logistic import logistic_regressions

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
ECE_BINS = 15


def confidence_bins(confidence: Floats, bins: int = ECE_BINS) -> Integers:
    """Bin m holds the confidences in (m / bins, (m + 1) / bins]."""
    return np.searchsorted(np.arange(1, bins) / bins, confidence, side="left")


def mean_of_defined(values: Floats, axis: int) -> Floats:
    """`nanmean` without its warning for a slice that has no value."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


class Scores:
    """`Scores(...)[metric]` has one value per row of `weights`, NaN where the metric is undefined.

    `models` numbers the model that made each prediction, and `positive` is the positive one of two classes.
    `predicted` replaces the likeliest classes, and `ranking` the probabilities for the metrics that only rank.
    """

    def __init__(
        self,
        labels: Integers,
        probabilities: Floats,
        weights: Floats | None = None,
        bins: int = ECE_BINS,
        models: Integers | None = None,
        *,
        positive: int = 1,
        predicted: Integers | None = None,
        ranking: Floats | None = None,
    ) -> None:
        self._labels = labels
        self._probabilities = probabilities
        # Each case's weights lie together, as the sparse products read them.
        self._weights = np.ones((1, len(labels))) if weights is None else np.asfortranarray(weights)
        self._bins = bins
        self._classes = probabilities.shape[1]
        self._positive_classes = [positive] if self._classes == 2 else range(self._classes)
        self._models = np.zeros_like(labels) if models is None else models
        self._positive = positive
        self._predicted = probabilities.argmax(axis=1) if predicted is None else predicted
        self._ranking = probabilities if ranking is None else ranking

    def __getitem__(self, metric: str) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return getattr(self, f"_{metric}")()

    @cached_property
    def confusion(self) -> Floats:
        """(weightings, true class, predicted class)"""
        cells = self._sum_by(self._labels * self._classes + self._predicted, self._classes**2)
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
        gaps = (self._probabilities.argmax(axis=1) == self._labels) - confidence
        by_bin = self._sum_by(confidence_bins(confidence, self._bins), self._bins, gaps)
        return np.abs(by_bin).sum(axis=1) / self._weights.sum(axis=1)

    def _balanced_accuracy(self) -> Floats:
        return mean_of_defined(self._recall_by_class(), axis=1)

    def _sensitivity(self) -> Floats:
        return self._recall_by_class()[:, self._positive]

    def _specificity(self) -> Floats:
        return self._recall_by_class()[:, 1 - self._positive]

    def _ppv(self) -> Floats:
        return self._precision_by_class()[:, self._positive]

    def _npv(self) -> Floats:
        return self._precision_by_class()[:, 1 - self._positive]

    def _calibration_slope(self) -> Floats:
        """Of a logistic regression of the labels on the log-odds. Below 1, the risks are too extreme."""
        design = np.stack([self._log_odds, np.ones(len(self._labels))], axis=1)
        return logistic_regressions(design, self._labels == self._positive, self._weights)[:, 0]

    def _calibration_intercept(self) -> Floats:
        """Of that regression with its slope held at 1. Below 0, the risks are too high."""
        ones = np.ones((len(self._labels), 1))
        return logistic_regressions(ones, self._labels == self._positive, self._weights, self._log_odds)[:, 0]

    @cached_property
    def _log_odds(self) -> Floats:
        logs = np.log(np.maximum(self._probabilities, np.finfo(np.float64).eps))
        return logs[:, self._positive] - logs[:, 1 - self._positive]

    def _precision_by_class(self) -> Floats:
        return np.diagonal(self.confusion, axis1=1, axis2=2) / self.confusion.sum(axis=1)

    def _precision(self) -> Floats:
        return self._class_weighted[0]

    def _recall(self) -> Floats:
        return self._class_weighted[1]

    def _f1(self) -> Floats:
        return self._class_weighted[2]

    def _auc(self) -> Floats:
        return mean_of_defined(np.array([self._auc_of(positive) for positive in self._positive_classes]), 0)

    def _auprc(self) -> Floats:
        return mean_of_defined(np.array([self._auprc_of(positive) for positive in self._positive_classes]), 0)

    def _auc_of(self, positive: int) -> Floats:
        """The share of rightly ordered pairs. Two models' scores need not be on one scale, so pairs share a model."""
        positives, negatives, model = self._by_threshold(positive, self._models)
        starts = np.flatnonzero(np.diff(model, prepend=-1))
        ahead = positives.cumsum(axis=1) - positives
        ahead -= np.repeat(ahead[:, starts], np.diff(starts, append=len(model)), axis=1)
        pairs = np.add.reduceat(positives, starts, axis=1) * np.add.reduceat(negatives, starts, axis=1)
        return (negatives * (ahead + positives / 2)).sum(axis=1) / pairs.sum(axis=1)

    def _auprc_of(self, positive: int) -> Floats:
        positives, negatives, _ = self._by_threshold(positive, np.zeros_like(self._models))
        precision = np.nan_to_num(positives.cumsum(axis=1) / (positives + negatives).cumsum(axis=1))
        return (positives * precision).sum(axis=1) / positives.sum(axis=1)

    def _mean(self, values: NDArray[np.generic]) -> Floats:
        return self._weights @ values.astype(np.float64) / self._weights.sum(axis=1)

    def _recall_by_class(self) -> Floats:
        return np.diagonal(self.confusion, axis1=1, axis2=2) / self.confusion.sum(axis=2)

    @cached_property
    def _class_weighted(self) -> Floats:
        """Precision, recall and F1, as scikit-learn gives them with `average="weighted"`."""
        right = np.diagonal(self.confusion, axis1=1, axis2=2)
        support, predicted = self.confusion.sum(axis=2), self.confusion.sum(axis=1)
        by_class = np.nan_to_num(right / np.array([predicted, support, (predicted + support) / 2]))
        return (by_class * support).sum(axis=2) / support.sum(axis=1)

    def _by_threshold(self, positive: int, groups: Integers) -> tuple[Floats, Floats, Integers]:
        """The weight of each side at each falling threshold of each group in turn, and the threshold's group.

        Neighbouring thresholds that hold only negatives are joined, which leaves few for a rare class.
        """
        is_negative = self._labels != positive
        rank = np.unique(-self._ranking[:, positive], return_inverse=True)[1]
        keys, threshold = np.unique(groups * len(rank) + rank, return_inverse=True)
        group, has_positive = keys // len(rank), np.bincount(threshold, ~is_negative) > 0
        is_new = has_positive | np.roll(has_positive, 1) | (np.diff(group, prepend=-1) > 0)
        count = int(is_new.sum())
        sides = self._sum_by((is_new.cumsum() - 1)[threshold] + count * is_negative, 2 * count)
        return sides[:, :count], sides[:, count:], group[is_new]

    def _sum_by(self, groups: Integers, count: int, values: Floats | None = None) -> Floats:
        """(weightings, count): each group's weight, or its weighted sum of `values`."""
        from scipy.sparse import csc_array

        cases = len(groups)
        members = csc_array(
            (np.ones(cases) if values is None else values, groups, np.arange(cases + 1)), (count, cases)
        )
        return (members @ self._weights.T).T
