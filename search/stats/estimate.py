"""How good the winner is on new patients, allowing for its having been picked as the best.

Each bootstrap resample of patients picks a winner on the patients it drew and scores it on the others
(Tsamardinos et al. 2018). The survivors of a race were already picked for doing well on all the patients, so
correcting among them alone would leave most of the optimism in. So pruned trials take part too.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import numpy as np

from ...data_io.dataset import Indices
from ...models.metrics import METRICS
from ...models.scores import Floats, Scores
from ..trial import Trial
from .bootstrap import left_out, patient_counts, resampled
from .intervals import error_over_sites, interval_from_error, without_each_site
from .predictions import Cases
from .results import Comparison, Estimate
from .selection import choose, complete_baseline, contenders, is_degenerate, judged_on, lead_objective, ranked

# A score on the 36.8% of patients that a resample leaves out varies this much more than one on a new cohort.
_LEFT_OUT_SPREAD = np.sqrt(np.e - 1)
_ONE_SIDED_95 = 1.645
_FLOOR_DRAWS = 100


class Replay:
    """A search's choice of a winner, made again on each resample."""

    def __init__(self, trials: Sequence[Trial], objectives: Sequence[str], cases_of: Callable[[int], Cases]) -> None:
        self._objectives, self._metric, self._cases_of = objectives, lead_objective(objectives), cases_of
        (self._best,) = ranked(trials, objectives, 1)
        self._cases = cases_of(self._best.number)
        self._patients = np.unique(self._cases.patients)
        # A trial that was stopped in mid-training was far behind, and its model is not the config's.
        raced = [trial for trial in trials if trial.state == "pruned" and trial.work == trial.splits]
        candidates = contenders(trials, objectives) + [one for one in raced if not is_degenerate(one, objectives)]
        # In order of number: were survivors first, they would win the ties.
        self._candidates = sorted(candidates, key=lambda trial: trial.number)
        self._baseline = complete_baseline(trials)

    def picks(self, counts: Floats) -> Indices:
        """The winner's number for each row of `counts`, which says how often each patient is drawn."""
        judged = judged_on(self._objectives)
        scores = cache(partial(self._scores, counts=counts, metrics=judged))
        projected = [self._projected(trial, scores) for trial in self._candidates]
        positions = choose({name: np.array([one[name] for one in projected]) for name in judged}, self._objectives)
        return np.array([trial.number for trial in self._candidates])[positions]

    def estimate(self) -> Estimate:
        value = float(np.nanmean(self.left_out_scores))
        over_sites = error_over_sites(without_each_site(self._cases, self._metric))
        error = max(float(np.nanstd(self.left_out_scores) / _LEFT_OUT_SPREAD), over_sites)
        interval = interval_from_error(value, error, self._metric, self._cases)
        return Estimate(self._metric, value, *interval, len(self._patients))

    def against_baseline(self) -> Comparison | None:
        if self._baseline is None:
            return None
        metric, cases = self._metric, self._cases_of(self._baseline.number)
        gains = METRICS[metric].sign * (
            self.left_out_scores - resampled(cases, self._patients, self._left_out, [metric])[metric]
        )
        by_site = without_each_site(self._cases, metric) - without_each_site(cases, metric)
        error = max(float(np.nanstd(gains) / _LEFT_OUT_SPREAD), error_over_sites(by_site, 0.95))
        gain, margin = float(np.nanmean(gains)), _ONE_SIDED_95 * error
        return Comparison(gain, gain - margin, gain + margin, better=gain > margin)

    @cached_property
    def _left_out(self) -> Floats:
        return left_out(len(self._patients))

    @cached_property
    def left_out_scores(self) -> Floats:
        """Each resample's winner, scored on the patients that the resample left out."""
        picks, winners = self.picks(patient_counts(len(self._patients))), np.empty(len(self._left_out))
        for trial in self._candidates:
            if (rows := picks == trial.number).any():
                scores = partial(self._scores, counts=self._left_out[rows], metrics=[self._metric])
                # Format 1 stopped trials before they had held out every patient.
                is_whole = len(np.unique(self._cases_of(trial.number).patients)) == len(self._patients)
                winners[rows] = (scores(trial.number) if is_whole else self._projected(trial, scores))[self._metric]
        return winners

    def _projected(self, trial: Trial, scores: Callable[..., dict[str, Floats]]) -> dict[str, Floats]:
        """A pruned trial stands at its leader's score, less its deficit on the splits that it ran."""
        if trial.state == "complete":
            return scores(trial.number)
        leader = self._best.number if trial.pruned_by is None else trial.pruned_by
        own, whole, same_splits = scores(trial.number), scores(leader), scores(leader, trial.splits)
        return {name: whole[name] + own[name] - same_splits[name] for name in own}

    def _scores(
        self, number: int, splits: int | None = None, *, counts: Floats, metrics: Sequence[str]
    ) -> dict[str, Floats]:
        cases = self._cases_of(number)
        return resampled(cases.where(cases.splits < splits) if splits else cases, self._patients, counts, metrics)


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
        return Scores(np.where(right, predicted, another), cases.probabilities, bins=cases.rules.ece_bins)["ece"][0]

    return float(np.mean([by_chance() for _ in range(_FLOOR_DRAWS)]))
