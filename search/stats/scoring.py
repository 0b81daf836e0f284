"""From a cohort's held-out logits to the cases that are scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data_io.dataset import Fold, Indices
from ...models.holdout import stratified_positions
from ...models.metrics import METRICS
from ...models.scores import Floats
from ...models.temperature import fit_temperature
from .predictions import Cases, Predictions, Rules, as_probabilities, mean_by_group
from .recalibration import Recalibration, fit_recalibration
from .selection import lead_objective

_PARTS, _STREAM = 5, 6
# With less of the cohort left beside a split's own patients, other splits are no basis for its recalibration.
_LEAST_SHARE_LEFT = 1 / 3


@dataclass(frozen=True)
class Scoring:
    """Each item's label, patient and site (all as numbers), and how predictions are scored."""

    labels: Indices
    patients: Indices
    by_patient: bool
    rules: Rules = field(default_factory=Rules)
    sites: Indices | None = None
    """Given only where whole sites are held out."""
    recalibrates: bool = False
    reference_splits: int = 0
    """The first splits, whose predictions recalibrate each split's. With 0, each split is divided for that."""
    shares_by_split: Floats | None = None
    """Where folds differ in their patients, each has its own threshold: one fold's include another's test patients."""

    @classmethod
    def of(
        cls,
        space: Mapping[str, Any],
        classes: Sequence[str],
        labels: Indices,
        patients: NDArray[np.str_],
        sites: NDArray[np.str_] | None,
        folds: Sequence[Fold],
    ) -> Self:
        """`space` is a resolved space as it is stored."""
        evaluation, patient_of = space["evaluation"], np.unique(patients, return_inverse=True)[1]
        scoring = cls(
            labels,
            patient_of,
            by_patient=evaluation["score_by"] == "patient",
            rules=Rules(evaluation["ece_bins"], classes.index(space["positive"]) if space["positive"] else 1),
            recalibrates=evaluation["recalibrate"],
            reference_splits=_reference_splits(patient_of, folds),
        )
        if sites is not None and evaluation.get("group_by") == "site":
            scoring = replace(scoring, sites=np.unique(sites, return_inverse=True)[1])
        if scoring.recalibrates and METRICS[lead_objective(space["objective"])].ignores_class_sizes:
            # Recalibration undoes class weights, so such an objective needs its threshold moved.
            shares = [scoring._shares(fold, len(classes)) for fold in folds]
            scoring = replace(
                scoring,
                rules=replace(scoring.rules, class_shares=shares[0]),
                shares_by_split=np.array(shares) if len(set(shares)) > 1 else None,
            )
        return scoring

    def cases(self, predictions: Predictions) -> Cases:
        first_rows, case_of = self.case_numbers(predictions)
        items = predictions.items[first_rows]

        def mean_probabilities(logits: NDArray[np.float32]) -> Floats:
            return mean_by_group(as_probabilities(logits), case_of)

        # The parts of one split have a recalibration each, which would disturb its order.
        is_divided = predictions.recalibrated is not None and not self.reference_splits
        return Cases(
            predictions.splits[first_rows],
            self.patients[items],
            self.labels[items],
            mean_probabilities(predictions.scored_logits),
            self.rules,
            None if self.sites is None else self.sites[items],
            mean_probabilities(predictions.logits) if is_divided else None,
            None if self.shares_by_split is None else self.shares_by_split[predictions.splits[first_rows]],
        )

    def cases_within_splits(self, predictions: Predictions) -> Cases:
        """Each split is recalibrated on its own patients, so that no other split's labels have a part in its scores."""
        divided = replace(self, reference_splits=0)
        return divided.cases(divided.cross_fitted(replace(predictions, recalibrated=None)))

    def case_numbers(self, predictions: Predictions) -> tuple[Indices, Indices]:
        """Each case's first row, and each row's case."""
        if not self.by_patient:
            return np.arange(len(predictions.items)), np.arange(len(predictions.items))
        keys = np.stack([predictions.splits, self.patients[predictions.items], self.labels[predictions.items]])
        _, first_rows, case_of = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        return first_rows, case_of.ravel()

    def recalibration(self, out_of_fold: Predictions, rows: NDArray[np.bool_] | slice = slice(None)) -> Recalibration:
        """For the model that ships. Where trials are scored as trained it is a temperature, which changes no class."""
        logits, items = out_of_fold.logits[rows], out_of_fold.items[rows]
        if not self.recalibrates:
            temperature = fit_temperature(logits, self.labels[items], len(set(self.patients[items])))
            return Recalibration(temperature, (0.0,) * logits.shape[1])
        return fit_recalibration(
            logits, self.labels[items], self.patients[items], self.case_numbers(out_of_fold)[1][rows]
        )

    def cross_fitted(self, predictions: Predictions, earlier: Predictions | None = None) -> Predictions:
        """With each row recalibrated as the final model will be, by a fit that saw none of its patient's labels.

        `earlier` is the result for the first of these splits, which later splits do not change.
        """
        if not self.recalibrates:
            return predictions
        recalibrated, done = predictions.logits.copy(), len(earlier.items) if earlier else 0
        if earlier:
            recalibrated[:done] = earlier.scored_logits
        for split in np.unique(predictions.splits[done:]).tolist():
            for scored, fitted in self._divisions(predictions, split):
                if fitted.any():
                    recalibrated[scored] = self.recalibration(predictions, fitted)(predictions.logits[scored])
        return replace(predictions, recalibrated=recalibrated)

    def _divisions(self, predictions: Predictions, split: int) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        """Pairs of the rows to recalibrate and the rows to fit on."""
        own, patients = predictions.splits == split, self.patients[predictions.items]
        if self.reference_splits:
            yield own, (predictions.splits < self.reference_splits) & ~np.isin(patients, patients[own])
            return
        part_of = np.full(len(own), -1)
        part_of[own] = stratified_positions(self.labels[predictions.items[own]], patients[own], _STREAM) * _PARTS
        for part in np.unique(part_of[own]):
            yield part_of == part, own & (part_of != part)

    def _shares(self, fold: Fold, classes: int) -> tuple[float, ...]:
        items = np.concatenate([fold.train, fold.validation])
        if self.by_patient:
            items = items[np.unique(self.patients[items], return_index=True)[1]]
        counts = np.maximum(np.bincount(self.labels[items], minlength=classes), 1)
        return tuple((counts / counts.sum()).tolist())


def first_round(folds: Sequence[Fold]) -> int:
    """How many splits it takes to hold out every item that any split does."""
    _, first_row = np.unique(np.concatenate([fold.validation for fold in folds]), return_index=True)
    split_of_row = np.repeat(np.arange(len(folds)), [len(fold.validation) for fold in folds])
    return int(split_of_row[first_row].max()) + 1


def _reference_splits(patients: Indices, folds: Sequence[Fold]) -> int:
    everyone = np.unique(patients[np.concatenate([fold.validation for fold in folds])])
    most_in_a_split = max(len(np.unique(patients[fold.validation])) for fold in folds)
    return first_round(folds) if 1 - most_in_a_split / len(everyone) >= _LEAST_SHARE_LEFT else 0
