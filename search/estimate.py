"""How good the winner is on new patients, allowing for its having been picked as the best.

Each bootstrap resample of patients picks a winner on the patients it drew and scores it on the others
(Tsamardinos et al. 2018). Pruned trials take part: the trials that survived a race were already picked for
doing well on all the patients, so correcting among them alone would leave most of the optimism in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..models.metrics import Floats, Scores, mean_of_defined, sign
from .predictions import Cases
from .resampling import RESAMPLES, interval, patient_counts, resampled
from .selection import choose, contenders, lead_objective
from .trial import Trial

_REFERENCE_TRIALS = 8
# A score on the 36.8% of patients that a resample leaves out varies this much more than one on a new cohort.
_LEFT_OUT_SPREAD = np.sqrt(np.e - 1)
_ONE_SIDED_95 = 1.645


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    low: float
    high: float
    method: str = "bootstrap"


@dataclass(frozen=True)
class Comparison:
    """The winner's gain over the baseline, higher being better. Each bound is one-sided at 95%."""

    baseline: float
    gain: float
    low: float
    high: float
    better: bool


class Replay:
    """A search's choice of a winner, made again on each resample."""

    def __init__(
        self, trials: Sequence[Trial], objectives: Sequence[str], cases_of: Callable[[int], Cases]
    ) -> None:
        self._objectives = objectives
        self._metric = lead_objective(objectives)
        self._cases_of = cases_of
        self._complete = contenders(trials)
        self._pruned = [trial for trial in trials if trial.state == "pruned"]
        self._baseline = next(
            (trial for trial in trials if trial.baseline and trial.state == "complete"), None
        )
        self._references = [cases_of(trial.number) for trial in self._complete[:_REFERENCE_TRIALS]]
        self._patients = np.unique(self._references[0].patients)
        drawn = patient_counts(len(self._patients))
        self._weights = np.concatenate([drawn, drawn == 0])
        self._complete_scores = [self._scores(cases_of(trial.number)) for trial in self._complete]
        self._winners_left_out = self._left_out_score_of_winner(self._complete_scores)
        self._value = self._corrected_value()

    def estimate(self) -> Estimate:
        """The interval's width comes from complete trials, since only they predict every patient."""
        value = float(np.clip(self._value, 0, np.inf if self._metric == "nll" else 1))
        return Estimate(
            self._metric, value, *interval(self._winners_left_out, self._metric, value, len(self._patients))
        )

    def against_baseline(self) -> Comparison | None:
        if self._baseline is None:
            return None
        baseline = self._scores(self._cases_of(self._baseline.number))[self._metric][RESAMPLES:]
        gain = sign(self._metric) * float(self._value - np.nanmean(baseline))
        margin = float(_ONE_SIDED_95 * np.nanstd(self._winners_left_out - baseline) / _LEFT_OUT_SPREAD)
        score = self._baseline.metrics[self._metric]
        return Comparison(score, gain, gain - margin, gain + margin, better=margin > 0 and gain > margin)

    def indistinguishable_from(self, best: Trial) -> list[int]:
        """Complete trials that a paired test, held at 5% over all comparisons, does not put behind `best`."""
        drawn = sign(self._metric) * np.array(
            [scores[self._metric][:RESAMPLES] for scores in self._complete_scores]
        )
        deficits = drawn[self._complete.index(best)] - drawn
        mean, spread = np.nanmean(deficits, axis=1), np.nanstd(deficits, axis=1) + 1e-12
        critical = np.nanquantile((np.abs(deficits - mean[:, None]) / spread[:, None]).max(axis=0), 0.95)
        tied = mean <= critical * spread
        return [
            trial.number
            for trial, is_tied in zip(self._complete, tied, strict=True)
            if is_tied and trial is not best
        ]

    def _corrected_value(self) -> float:
        """A pruned trial's scores are shifted by how much harder its few splits are than all of them."""
        overall = self._reference_scores(self._complete[0].splits)
        shifts = {}
        for splits in {trial.splits for trial in self._pruned}:
            shifts[splits] = {
                name: overall[name] - values for name, values in self._reference_scores(splits).items()
            }
        pruned_scores = [
            {
                name: values + shifts[trial.splits][name]
                for name, values in self._scores(self._cases_of(trial.number)).items()
            }
            for trial in self._pruned
        ]
        return float(np.nanmean(self._left_out_score_of_winner(self._complete_scores + pruned_scores)))

    def _reference_scores(self, splits: int) -> dict[str, Floats]:
        scores = [self._scores(cases.where(cases.splits < splits)) for cases in self._references]
        return {
            name: mean_of_defined(np.array([one[name] for one in scores]), 0) for name in self._objectives
        }

    def _scores(self, cases: Cases) -> dict[str, Floats]:
        """Each objective on the drawn patients of every resample, then on those left out."""
        return resampled(cases, self._patients, self._weights, self._objectives)

    def _left_out_score_of_winner(self, candidates: list[dict[str, Floats]]) -> Floats:
        drawn = {
            name: np.array([scores[name][:RESAMPLES] for scores in candidates]) for name in self._objectives
        }
        left_out = np.array([scores[self._metric][RESAMPLES:] for scores in candidates])
        return left_out[choose(drawn, self._objectives), np.arange(RESAMPLES)]


def ece_floor(cases: Cases, draws: int = 100) -> float:
    """The ECE that these confidences would score by chance alone if they were perfectly calibrated."""
    random = np.random.default_rng(0)
    predicted, confidence = cases.probabilities.argmax(axis=1), cases.probabilities.max(axis=1)
    another = (predicted + 1) % cases.probabilities.shape[1]

    def by_chance() -> float:
        # One draw per patient: predicting a patient in many splits adds no new luck.
        right = random.random(cases.patients.max() + 1)[cases.patients] < confidence
        return Scores(np.where(right, predicted, another), cases.probabilities, bins=cases.ece_bins)["ece"][0]

    return float(np.mean([by_chance() for _ in range(draws)]))
