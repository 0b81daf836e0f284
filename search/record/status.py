"""Where a search stands, read from its record."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..stats.selection import pareto_front, ranked, winner
from ..terms import Terms
from ..trial import Trial, count_finished
from .findings import Findings
from .read import Description, Run
from .verdict import AT_THE_END, verdict

_OVERLAPPING_FOLDS = (
    "The provided folds overlap, so configs are proposed without TPE and none is pruned. That keeps each fold's test "
    "labels out of its own choice."
)
_PUBLIC_FIELDS = (
    *("number", "state", "baseline", "params", "config", "metrics", "deviations"),
    *("splits", "diagnostics", "flags", "cause", "seconds"),
)


@dataclass(frozen=True)
class Status:
    path: Path
    description: Description
    terms: Terms
    trials: list[Trial]
    best: Trial | None
    front: list[Trial]
    """The Pareto front, where there are several objectives."""
    findings: Findings | None
    verdict: list[str]
    notes: list[str]

    @property
    def estimate(self) -> dict[str, Any] | None:
        """`metric`, `value`, `low` and `high`, once a trial is complete."""
        return asdict(self.findings.estimate) if self.findings else None

    @property
    def unfinished(self) -> int:
        return sum(trial.state == "running" for trial in self.trials)

    def leaders(self, top: int) -> list[Trial]:
        """The best complete trials, the winner first."""
        return ranked(self.trials, self.description.space["objective"], top)

    def as_json(self) -> dict[str, Any]:
        findings = self.findings.as_json() if self.findings else {}
        return {
            **self.terms.as_json(),
            "dataset": self.description.dataset,
            "dataset_version": self.description.dataset_version,
            "target": self.description.target,
            "synthetic": self.description.synthetic,
            "objective": self.description.space["objective"],
            "trials": [_public(trial) for trial in self.trials],
            "best": self.best and _public(self.best),
            "front": [trial.number for trial in self.front],
            **{
                key: findings.get(key)
                for key in ("estimate", "comparison", "indistinguishable", "ece_floor", "sites", "threshold")
            },
            "verdict": self.verdict,
            "notes": self.notes,
        }


def status(run: Path | str, notes: Sequence[str] = ()) -> Status:
    """The trials, the winner and the stored estimate of a search, whether or not it is still running."""
    record = Run(run)
    # Findings first: every trial that they name is then among the trials.
    findings, trials, notes = record.findings(), record.trials(), list(notes)
    finished = count_finished(trials)
    if finished < len(trials):
        notes.append(f"Unfinished trials: {len(trials) - finished}. If the search has stopped, repeat its command.")
    if findings and findings.trials < finished:
        notes.append(f"The verdict covers the first {findings.trials} of {finished} finished trials.")
    if findings and record.description.space["evaluation"].get("nested") and findings.estimate.method != "nested":
        notes.append(f"This is not yet the nested estimate, which comes {AT_THE_END}.")
    if record.description.folds_overlap:
        notes.append(_OVERLAPPING_FOLDS)
    front = pareto_front(trials, record.objectives) if len(record.objectives) > 1 else []
    best = winner(trials, record.objectives)
    sentences = verdict(record, findings, trials) if findings else []
    return Status(record.path, record.description, record.terms, trials, best, front, findings, sentences, notes)


def _public(trial: Trial) -> dict[str, Any]:
    return {name: getattr(trial, name) for name in _PUBLIC_FIELDS}
