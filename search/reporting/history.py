"""How the search went: scores in trial order, and accuracy against calibration."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...models.metrics import METRICS
from ..record.status import Status
from ..stats.selection import complete_baseline, contenders, lead_objective, pareto_front
from ..terms import Terms
from ..trial import Trial
from ..wording import axis_title
from .content import Picture, Section
from .drawing import BLUE, COMPLETE, GUIDE, INK, PRUNED, WINNER, canvas, legend, picture

_MOST_NUMBERED = 6


def history_section(status: Status, best: Trial) -> Section:
    return Section(
        "History",
        "These are validation scores, not corrected for picking the best.",
        [_history(status, best), _front(status.trials, best, status.terms)],
    )


def comparable_score(trial: Trial, objectives: Sequence[str]) -> float | None:
    """The lead objective as the sampler saw it, which for a pruned trial is projected to a full one."""
    return trial.sampler_values[objectives.index(lead_objective(objectives))] if trial.sampler_values else None


def _history(status: Status, best: Trial) -> Picture:
    objectives = status.description.space["objective"]
    metric, axes, entries = lead_objective(objectives), canvas(), {}
    for state, name, style in (("complete", "complete", COMPLETE), ("pruned", "pruned (projected)", PRUNED)):
        if shown := [trial for trial in status.trials if trial.state == state and trial.sampler_values]:
            scores = np.array([comparable_score(trial, objectives) for trial in shown])
            entries[name] = axes.scatter([trial.number for trial in shown], scores, **style)
    candidates = contenders(status.trials, status.description.space["objective"])
    record = METRICS[metric].sign * np.maximum.accumulate(
        [METRICS[metric].sign * trial.metrics[metric] for trial in candidates]
    )
    numbers = [trial.number for trial in candidates] + [status.trials[-1].number]
    (entries["best so far"],) = axes.step(numbers, [*record, record[-1]], where="post", color=INK, linewidth=1)
    if baseline := complete_baseline(status.trials):
        entries["baseline"] = axes.axhline(baseline.metrics[metric], **GUIDE)
    entries["winner"] = axes.scatter(best.number, best.metrics[metric], **WINNER)
    axes.set(xlabel="trial", ylabel=axis_title(metric, status.terms))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(axes, entries, columns=3)
    return picture(
        axes,
        f"Validation {status.terms.title(metric)} by trial",
        "A pruned trial was stopped once it was clearly behind. It is drawn at the score projected from its "
        "deficit at that point.",
    )


def _front(trials: Sequence[Trial], best: Trial, terms: Terms) -> Picture:
    def points(shown: Sequence[Trial]) -> tuple[list[float], list[float]]:
        return [trial.metrics["ece"] for trial in shown], [trial.metrics["accuracy"] for trial in shown]

    axes, front = canvas(), pareto_front(trials, ["accuracy", "ece"])
    complete = [trial for trial in trials if trial.state == "complete"]
    entries = {
        "complete": axes.scatter(*points(complete), **COMPLETE),
        "front": axes.plot(*points(front), color=BLUE, linewidth=1, marker="o", markersize=9, fillstyle="none")[0],
        "winner": axes.scatter(*points([best]), **WINNER),
    }
    if baseline := complete_baseline(trials):
        entries["baseline"] = axes.scatter(*points([baseline]), marker="x", color=INK, zorder=5)
    numbered = front[:: math.ceil(len(front) / _MOST_NUMBERED)]
    for trial, x, y in zip(numbered, *points(numbered), strict=True):
        axes.annotate(str(trial.number), (x, y), (-7, 6), textcoords="offset points", ha="right", fontsize=8)
    axes.set(xlabel=axis_title("ece", terms), ylabel=axis_title("accuracy", terms))
    axes.margins(0.1)
    axes.locator_params(axis="x", nbins=5)
    legend(axes, entries)
    return picture(
        axes,
        "Accuracy against calibration error",
        "No other trial beats a ringed one on both. Numbers name trials, and the top left is best.",
    )
