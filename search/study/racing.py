"""Stopping trials that are behind: across splits by a paired test, within a long training by the median."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models.metrics import METRICS
from ...models.scores import Floats, mean_of_defined
from ..stats.bootstrap import bootstrap
from ..stats.predictions import Cases
from ..stats.selection import leading_objectives, pareto_front
from ..trial import Trial

P_THRESHOLD = 0.2
_TIE_BREAK = 1e-4
_WARM_UP = 0.25
_CURVES_FOR_A_MEDIAN = 3


@dataclass(frozen=True)
class Stop:
    cause: str
    projected: list[float]
    """The objectives that the trial would probably have reached, for the sampler to learn from."""
    leader: int | None = None


class Pruner:
    def __init__(self, objectives: Sequence[str], trials: Iterable[Trial], cases_of: Callable[[int], Cases]) -> None:
        self._objectives = objectives
        self._cases_of = cases_of
        self._front: list[Trial] = []
        self._front_gains: dict[int, dict[str, Floats]] = {}
        self._curves: list[list[tuple[float, dict[str, float]]]] = []
        self.admit(*trials)

    def admit(self, *trials: Trial) -> None:
        """Let finished trials set the pace."""
        self._curves += [trial.curve for trial in trials if trial.state == "complete" and trial.curve]
        self._front = pareto_front([*self._front, *trials], self._objectives)
        self._front_gains = {
            trial.number: self._front_gains.get(trial.number) or self._gains(self._cases_of(trial.number))
            for trial in self._front
        }

    def after_block(self, cases: Cases) -> Stop | None:
        """Stop a trial that, on the same splits, trails a leader on some objective and leads it on none.

        Ruling out a worthwhile lead is enough. Waiting for proof of a deficit would let every near-copy of
        the leader, of which TPE proposes many, run in full.
        """
        gains = self._gains(cases)
        for leader in self._front:
            theirs = {name: values[: len(gains[name])] for name, values in self._front_gains[leader.number].items()}
            behind = [name for name in self._objectives if _trails(gains[name], theirs[name], METRICS[name].margin)]
            if behind and not any(
                _trails(theirs[name], gains[name]) for name in self._objectives if name not in behind
            ):
                projected = [
                    leader.metrics[name]
                    + METRICS[name].sign * float(np.nan_to_num(mean_of_defined(gains[name] - theirs[name], 0)))
                    for name in self._objectives
                ]
                splits = len(gains[behind[0]])
                cause = f"behind trial {leader.number} on {' and '.join(behind)} after {splits} splits"
                return Stop(cause, projected, leader.number)
        return None

    def after_epoch(self, fraction: float, cases: Cases) -> Stop | None:
        """Stop a trial that is two standard errors below the median of complete trials at the same fraction.

        Calibration early in training says little about its end, so ECE has no say beside other objectives.
        """
        if fraction < _WARM_UP or len(self._curves) < _CURVES_FOR_A_MEDIAN:
            return None
        judged = leading_objectives(self._objectives)
        scores = cases.scores()
        for name, resamples in bootstrap(cases, judged, resamples=100).items():
            median = np.nanmedian([_value_at(curve, name, fraction) for curve in self._curves])
            deficit = METRICS[name].sign * (median - scores[name][0])
            if np.isnan(deficit) or deficit <= 2 * np.nanstd(resamples):
                return None
        cause = f"below the median on {' and '.join(judged)} at {fraction:.0%} of its training"
        return Stop(cause, [float(scores[name][0]) for name in self._objectives])

    def _gains(self, cases: Cases) -> dict[str, Floats]:
        """Each objective by split, higher being better. A few slides often tie, so Brier scores break ties."""
        scores = cases.split_scores
        return {name: METRICS[name].sign * scores[name] - _TIE_BREAK * scores["brier"] for name in self._objectives}


def _value_at(curve: list[tuple[float, dict[str, float]]], name: str, fraction: float) -> float:
    return float(np.interp(fraction, [point[0] for point in curve], [point[1].get(name, np.nan) for point in curve]))


def _trails(ours: Floats, theirs: Floats, margin: float = 0) -> bool:
    """Whether `ours` is lower on average, and the paired test rules out its being higher by `margin`."""
    from scipy.stats import wilcoxon  # Slow to import, and the first trials should not wait for it.

    defined = np.isfinite(ours + theirs)
    if defined.sum() < 2 or ours[defined].mean() >= theirs[defined].mean():
        return False
    # "zsplit" gives an answer also where all differences are zero.
    test: Any = wilcoxon(ours[defined] - margin - theirs[defined], alternative="less", zero_method="zsplit")
    return bool(test.pvalue < P_THRESHOLD)
