"""The rule that names a search's winner."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...models.metrics import Floats, sign
from ..trial import ONE_CLASS, Trial

TOLERANCE = 0.01


def lead_objective(objectives: Sequence[str]) -> str:
    """ECE leads only when it is alone: a model that always answers the base rate has a perfect one."""
    return next((name for name in objectives if name != "ece"), "ece")


def choose(scores: Mapping[str, Floats], objectives: Sequence[str]) -> np.ndarray:
    """The winner's position along the first axis of each objective's scores.

    With several objectives, those within `TOLERANCE` of the best on the lead objective go on to the next
    objective, and so on. The last one decides, and the earliest candidate wins a tie.
    """
    lead = lead_objective(objectives)
    *filters, last = [
        np.nan_to_num(sign(name) * scores[name], nan=-1e9) for name in sorted(objectives, key=lambda name: name != lead)
    ]
    in_play = np.ones(last.shape, dtype=bool)
    for values in filters:
        in_play &= values >= np.where(in_play, values, -np.inf).max(axis=0) - TOLERANCE
    return np.where(in_play, last, -np.inf).argmax(axis=0)


def is_degenerate(trial: Trial, objectives: Sequence[str]) -> bool:
    """Predicting one class disqualifies a trial, except on ranking: with a rare class, good rankers do that too."""
    return ONE_CLASS in trial.flags and lead_objective(objectives) not in ("auc", "auprc")


def contenders(trials: Sequence[Trial], objectives: Sequence[str]) -> list[Trial]:
    """Complete trials. Degenerate ones take part only if all are."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return [trial for trial in complete if not is_degenerate(trial, objectives)] or complete


def complete_baseline(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in trials if trial.baseline and trial.state == "complete"), None)


def ranked(trials: Sequence[Trial], objectives: Sequence[str], top: int) -> list[Trial]:
    """The winner, then the winner among the rest, and so on. A lower Brier score settles a tie."""
    left = sorted(contenders(trials, objectives), key=lambda trial: trial.metrics["brier"])
    scores = {name: np.array([trial.metrics.get(name, np.nan) for trial in left]) for name in objectives}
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
        return [sign(name) * trial.metrics.get(name, -sign(name) * np.inf) for name in objectives]

    front: list[Trial] = []
    for trial in sorted(
        contenders(trials, objectives), key=lambda trial: (*gains(trial), -trial.metrics["brier"]), reverse=True
    ):
        if not any(all(a >= b for a, b in zip(gains(kept), gains(trial), strict=True)) for kept in front):
            front.append(trial)
    return front
