"""The rule that names a search's winner."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...models.metrics import METRICS
from ...models.scores import Floats
from ..trial import ONE_CLASS, Trial

_TIE_BREAK = "brier"
_ROUNDING = 1e-12


def judged_on(objectives: Sequence[str]) -> list[str]:
    """The metrics that `choose` reads."""
    return list(dict.fromkeys([*objectives, _TIE_BREAK]))


def leading_objectives(objectives: Sequence[str]) -> list[str]:
    """Those that may lead. If none may, the first does."""
    return [name for name in objectives if METRICS[name].may_lead] or [objectives[0]]


def lead_objective(objectives: Sequence[str]) -> str:
    return leading_objectives(objectives)[0]


def choose(scores: Mapping[str, Floats], objectives: Sequence[str]) -> np.ndarray:
    """The winner's position along the first axis of each objective's scores.

    With several objectives, those that are level with the best on the lead objective go on to the next
    objective, and so on. The last one decides. A lower Brier score settles a tie, so `scores` needs that too.
    """
    lead = lead_objective(objectives)
    *filters, last = sorted(objectives, key=lambda name: name != lead)
    tolerances = {name: METRICS[name].margin / 2 for name in filters} | {last: _ROUNDING}
    gains = {name: np.nan_to_num(METRICS[name].sign * scores[name], nan=-1e9) for name in judged_on(objectives)}
    in_play = np.ones(gains[last].shape, dtype=bool)
    for name, tolerance in tolerances.items():
        in_play &= gains[name] >= np.where(in_play, gains[name], -np.inf).max(axis=0) - tolerance
    return np.asarray(np.where(in_play, gains[_TIE_BREAK], -np.inf).argmax(axis=0))


def is_degenerate(trial: Trial, objectives: Sequence[str]) -> bool:
    """Predicting one class disqualifies a trial, except on ranking: with a rare class, good rankers do that too."""
    return ONE_CLASS in trial.flags and not METRICS[lead_objective(objectives)].ranks


def contenders(trials: Sequence[Trial], objectives: Sequence[str]) -> list[Trial]:
    """Complete trials. Degenerate ones take part only if all are."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return [trial for trial in complete if not is_degenerate(trial, objectives)] or complete


def complete_baseline(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in trials if trial.baseline and trial.state == "complete"), None)


def ranked(trials: Sequence[Trial], objectives: Sequence[str], top: int) -> list[Trial]:
    """The winner, then the winner among the rest, and so on."""
    left = contenders(trials, objectives)
    scores = {name: np.array([trial.metrics.get(name, np.nan) for trial in left]) for name in judged_on(objectives)}
    ranking = []
    while left and len(ranking) < top:
        position = int(choose(scores, objectives))
        ranking.append(left.pop(position))
        scores = {name: np.delete(values, position) for name, values in scores.items()}
    return ranking


def winner(trials: Sequence[Trial], objectives: Sequence[str]) -> Trial | None:
    return next(iter(ranked(trials, objectives, 1)), None)


def pareto_front(trials: Sequence[Trial], objectives: Sequence[str]) -> list[Trial]:
    """The contenders that no other matches or beats on every objective, best first."""

    def gains(trial: Trial) -> list[float]:
        return [METRICS[name].sign * trial.metrics.get(name, -METRICS[name].sign * np.inf) for name in objectives]

    front: list[Trial] = []
    for trial in sorted(
        contenders(trials, objectives), key=lambda trial: (*gains(trial), -trial.metrics["brier"]), reverse=True
    ):
        if not any(all(a >= b for a, b in zip(gains(kept), gains(trial), strict=True)) for kept in front):
            front.append(trial)
    return front
