"""The best complete trials with their intervals, and the table of all trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models.metrics import CLASS_WEIGHTED
from ..record.read import Run
from ..record.status import Status
from ..stats.intervals import scores_with_intervals
from ..stats.selection import lead_objective
from ..trial import Trial
from ..wording import shareable
from .content import ReportTable

_LEADERS = 15


@dataclass(frozen=True)
class Entry:
    rank: int | None
    """None for a trial that predicts one class, and so may not win."""
    trial: Trial
    low: float
    high: float
    tied: bool
    """Whether it cannot be told from the winner."""


@dataclass(frozen=True)
class Leaderboard:
    metric: str
    other_metrics: list[str]
    entries: list[Entry]
    complete: int

    def position(self, score: float) -> float:
        """Where a score lies on the axis that the intervals share, in percent."""
        low, high = min(entry.low for entry in self.entries), max(entry.high for entry in self.entries)
        return round(4 + 92 * (score - low) / (high - low), 1) if high > low else 50

    def table(self) -> ReportTable:
        rows = [
            {"rank": entry.rank, "trial": entry.trial.number, self.metric: entry.trial.metrics[self.metric]}
            | {"low": entry.low, "high": entry.high, "tied_with_winner": entry.tied}
            | _trial_row(entry.trial)
            for entry in self.entries
        ]
        return ReportTable("leaderboard", rows)


def leaderboard(run: Run, status: Status) -> Leaderboard:
    """The leaders, and the baseline whatever its rank."""
    metric = lead_objective(run.objectives)
    complete = [trial for trial in status.trials if trial.state == "complete"]
    ranks = {trial.number: rank for rank, trial in enumerate(status.leaders(len(complete)), start=1)}
    ordered = sorted(complete, key=lambda trial: ranks.get(trial.number, np.inf))
    listed = ordered[:_LEADERS] + [trial for trial in ordered[_LEADERS:] if trial.baseline]
    # A running search's stored ties may be with an earlier winner.
    findings, best = status.findings, status.best
    tied = set(findings.indistinguishable if findings and best and findings.best == best.number else ())
    entries = [
        Entry(ranks.get(trial.number), trial, *_interval(run, trial, metric), trial.number in tied) for trial in listed
    ]
    others = [name for name in dict.fromkeys([*run.objectives, "accuracy", "auc", "ece"]) if name != metric]
    return Leaderboard(metric, others, entries, len(complete))


def all_trials(trials: list[Trial]) -> ReportTable:
    return ReportTable("trials", list(map(_trial_row, trials)))


def _interval(run: Run, trial: Trial, metric: str) -> tuple[float, float]:
    _, intervals = scores_with_intervals(run.cases(trial.number), [metric])
    return intervals[metric]


def _trial_row(trial: Trial) -> dict[str, Any]:
    """A pruned trial's scores get columns of their own, so that sorting cannot rank it with complete ones."""
    prefix = "partial_" if trial.state == "pruned" else ""
    return (
        {"trial": trial.number, "state": trial.state, "baseline": trial.baseline}
        | {"collapsed": ", ".join(trial.flags), "splits": trial.splits, "seconds": trial.seconds}
        | {prefix + name: value for name, value in trial.metrics.items()}
        | {f"{prefix}{name}_sd": value for name, value in trial.deviations.items()}
        | {name: shareable(value) for name, value in trial.params.items()}
        | {"class_weighted": " ".join(CLASS_WEIGHTED)}
    )
