"""Held-out predictions, and their scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...data_io.dataset import Indices
from ...models.metrics import METRICS, metric_names
from ...models.scores import ECE_BINS, Floats, Scores, mean_of_defined

_ROWS = ("splits", "patients", "labels", "probabilities", "sites", "ranking", "class_shares")


@dataclass(frozen=True)
class Predictions:
    """A row for each item that a split held out."""

    splits: Indices
    items: Indices
    logits: NDArray[np.float32]
    recalibrated: NDArray[np.float32] | None = None
    """The logits under a recalibration that was fitted on other patients. Where they are given, they are scored."""

    @staticmethod
    def gather(parts: Iterable[tuple[int, Indices, NDArray[np.float32]]]) -> "Predictions":
        """From (split number, its items, their logits), in any order."""
        numbers, items, logits = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
        splits = np.repeat(numbers, [len(part) for part in items])
        return Predictions(splits, np.concatenate(items), np.concatenate(logits).astype(np.float32))

    @staticmethod
    def from_table(table: pa.Table) -> "Predictions":
        def matrix(name: str) -> NDArray[np.float32]:
            return table[name].combine_chunks().values.to_numpy().reshape(table.num_rows, -1)

        recalibrated = matrix("recalibrated") if "recalibrated" in table.column_names else None
        return Predictions(table["split"].to_numpy(), table["item"].to_numpy(), matrix("logits"), recalibrated)

    def as_table(self) -> pa.Table:
        columns: dict[str, Any] = {"split": self.splits, "item": self.items}
        for name, logits in {"logits": self.logits, "recalibrated": self.recalibrated}.items():
            if logits is not None:
                columns[name] = pa.FixedSizeListArray.from_arrays(logits.ravel(), logits.shape[1])
        return pa.table(columns)

    @property
    def scored_logits(self) -> NDArray[np.float32]:
        return self.logits if self.recalibrated is None else self.recalibrated


@dataclass(frozen=True)
class Summary:
    """The mean of each metric over splits, and its deviation. A pooled metric has no deviation."""

    metrics: dict[str, float]
    deviations: dict[str, float]


@dataclass(frozen=True)
class Rules:
    """How probabilities are read."""

    ece_bins: int = ECE_BINS
    positive: int = 1
    class_shares: tuple[float, ...] | None = None
    """If given, the predicted class is the one whose probability most exceeds its share, and not the likeliest."""

    def predicted(self, probabilities: Floats) -> Indices:
        return (probabilities / (self.class_shares or 1)).argmax(axis=1)

    @property
    def threshold(self) -> float:
        """Of two classes, the risk above which the positive one is predicted."""
        return self.class_shares[self.positive] if self.class_shares else 0.5


@dataclass(frozen=True)
class Cases:
    """What gets scored: a row for each slide, or each patient, that a split held out."""

    splits: Indices
    patients: Indices
    labels: Indices
    probabilities: Floats
    rules: Rules = Rules()
    sites: Indices | None = None
    """Given only where whole sites were held out."""
    ranking: Floats | None = None
    """What AUC and AUPRC read, if not the probabilities."""
    class_shares: Floats | None = None
    """A row for each case, in place of the rules' own."""

    @cached_property
    def predicted(self) -> Indices:
        if self.class_shares is None:
            return self.rules.predicted(self.probabilities)
        return (self.probabilities / self.class_shares).argmax(axis=1)

    def scores(self, weights: Floats | None = None) -> Scores:
        return Scores(
            self.labels,
            self.probabilities,
            weights,
            self.rules.ece_bins,
            self.splits,
            positive=self.rules.positive,
            predicted=self.predicted,
            ranking=self.ranking,
        )

    def where(self, keep: NDArray[np.bool_]) -> "Cases":
        return replace(self, **{name: rows[keep] for name in _ROWS if (rows := getattr(self, name)) is not None})

    def weighted(self, names: Sequence[str], weights: Floats) -> dict[str, Floats]:
        """Each metric as `summary` gives it, for each row of `weights`."""
        whole, by_split = self.scores(weights), []
        if not all(METRICS[name].pooled for name in names):
            by_split = [part.scores(weights[:, rows]) for rows, part in self._by_split]
        return {
            name: whole[name] if METRICS[name].pooled else mean_of_defined(np.array([one[name] for one in by_split]), 0)
            for name in names
        }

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
        metrics, deviations, whole = {}, {}, self.scores()
        for name in names or metric_names(self.probabilities.shape[1]):
            values = whole[name] if METRICS[name].pooled else self.split_scores[name]
            defined = values[np.isfinite(values)]
            if len(defined):
                metrics[name] = float(defined.mean())
            if len(defined) > 1:
                deviations[name] = float(defined.std(ddof=1))
        return Summary(metrics, deviations)

    @cached_property
    def _by_split(self) -> list[tuple[NDArray[np.bool_], "Cases"]]:
        return [(rows, self.where(rows)) for rows in self.splits == np.unique(self.splits)[:, None]]


def as_probabilities(logits: NDArray[np.float32]) -> Floats:
    shifted = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return shifted / shifted.sum(axis=1, keepdims=True)


def mean_by_group(rows: Floats, group_of: Indices) -> Floats:
    sums = np.zeros((group_of.max() + 1, rows.shape[1]))
    np.add.at(sums, group_of, rows)
    return sums / np.bincount(group_of)[:, None]
