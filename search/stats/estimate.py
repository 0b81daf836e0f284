"""How good the winner is on new patients, allowing for its having been picked as the best.

Each bootstrap resample of patients picks a winner on the patients it drew and scores it on the others
(Tsamardinos et al. 2018). The survivors of a race were already picked for doing well on all the patients, so
correcting among them alone would leave most of the optimism in. Every trial therefore takes part, on the splits
that all of them ran.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...models.metrics import METRICS
from ...models.scores import Floats, Scores
from ..trial import Trial
from .bootstrap import interval, patient_counts, resampled
from .predictions import Cases
from .results import Comparison, Estimate
from .selection import choose, complete_baseline, contenders, is_degenerate, lead_objective

# A score on the 36.8% of patients that a resample leaves out varies this much more than one on a new cohort.
_LEFT_OUT_SPREAD = np.sqrt(np.e - 1)
_ONE_SIDED_95 = 1.645
_FLOOR_DRAWS = 100


class Replay:
    """A search's choice of a winner, made again on each resample."""

    def __init__(self, trials: Sequence[Trial], objectives: Sequence[str], cases_of: Callable[[int], Cases]) -> None:
        self._metric = lead_objective(objectives)
        complete = contenders(trials, objectives)
        # A trial that was stopped in mid-training was far behind, and its model is not the config's.
        raced = [trial for trial in trials if trial.state == "pruned" and trial.work == trial.splits]
        # In order of number: were survivors first, they would win the ties.
        candidates = complete + [trial for trial in raced if not is_degenerate(trial, objectives)]
        candidates.sort(key=lambda trial: trial.number)
        shared_splits = min(trial.splits for trial in complete + raced)

        def shared_cases(trial: Trial) -> Cases:
            cases = cases_of(trial.number)
            return cases.where(cases.splits < shared_splits)

        self._cases = shared_cases(complete[0])
        self._patients = np.unique(self._cases.patients)
        drawn = patient_counts(len(self._patients))

        def scores(trial: Trial, counts: Floats, metrics: Sequence[str]) -> dict[str, Floats]:
            return resampled(shared_cases(trial), self._patients, counts, metrics)

        on_drawn = [scores(trial, drawn, objectives) for trial in candidates]
        picks = choose({name: np.array([one[name] for one in on_drawn]) for name in objectives}, objectives)
        left_out = (drawn == 0).astype(np.float64)
        self._winners = np.empty(len(drawn))
        for pick in np.unique(picks):
            self._winners[picks == pick] = scores(candidates[pick], left_out[picks == pick], [self._metric])[
                self._metric
            ]
        baseline = complete_baseline(trials)
        self._baseline = baseline and scores(baseline, left_out, [self._metric])[self._metric]

    def estimate(self) -> Estimate:
        value, patients = float(np.nanmean(self._winners)), len(self._patients)
        return Estimate(self._metric, value, *interval(self._winners, self._metric, value, self._cases), patients)

    def against_baseline(self) -> Comparison | None:
        if self._baseline is None:
            return None
        gains = METRICS[self._metric].sign * (self._winners - self._baseline)
        gain, margin = float(np.nanmean(gains)), float(_ONE_SIDED_95 * np.nanstd(gains) / _LEFT_OUT_SPREAD)
        return Comparison(gain, gain - margin, gain + margin, better=gain > margin)


def indistinguishable(best: Trial, trials: Sequence[Trial], metric: str, cases_of: Callable[[int], Cases]) -> list[int]:
    """Complete trials that a paired bootstrap, held at 5% over all comparisons, does not put behind `best`."""
    others = [trial.number for trial in contenders(trials, [metric]) if trial is not best]
    if not others:
        return []
    patients = np.unique(cases_of(best.number).patients)
    counts = patient_counts(len(patients))
    scores = np.array(
        [resampled(cases_of(number), patients, counts, [metric])[metric] for number in [best.number, *others]]
    )
    deficits = METRICS[metric].sign * (scores[0] - scores[1:])
    mean, spread = np.nanmean(deficits, axis=1), np.nanstd(deficits, axis=1) + 1e-12
    critical = np.nanquantile((np.abs(deficits - mean[:, None]) / spread[:, None]).max(axis=0), 0.95)
    return [number for number, tied in zip(others, mean <= critical * spread, strict=True) if tied]


def ece_floor(cases: Cases) -> float:
    """The ECE that these confidences would score by chance alone if they were perfectly calibrated."""
    random = np.random.default_rng(0)
    predicted, confidence = cases.probabilities.argmax(axis=1), cases.probabilities.max(axis=1)
    another = (predicted + 1) % cases.probabilities.shape[1]

    def by_chance() -> float:
        # One draw per patient: predicting a patient in many splits adds no new luck.
        right = random.random(cases.patients.max() + 1)[cases.patients] < confidence
        return Scores(np.where(right, predicted, another), cases.probabilities, bins=cases.ece_bins)["ece"][0]

    return float(np.mean([by_chance() for _ in range(_FLOOR_DRAWS)]))
