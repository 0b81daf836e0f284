"""What each parameter did to the score, and how much it mattered."""

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from ...models.metrics import METRICS
from ...spaces.sampling import distributions
from ...spaces.tree import Parameter, Tree, parameters, parse
from ..logs import quiet_optuna
from ..record.status import Status
from ..stats.selection import lead_objective
from ..trial import Trial
from ..wording import setting
from . import drawing
from .content import Picture, ReportTable, Section
from .history import comparable_score

_FEWEST_TRIES = 10
_TOP_SHARE = 0.25


@dataclass(frozen=True)
class _Point:
    trial: Trial
    score: float


def effects_section(status: Status) -> Section | None:
    objectives = status.description.space["objective"]
    metric, tree = lead_objective(objectives), parse(status.description.space, "", [])
    points = [
        _Point(trial, score)
        for trial in status.trials
        if trial.params and (score := comparable_score(trial, objectives)) is not None
    ]
    title = status.terms.title(metric)
    tries = Counter(name for point in points for name in point.trial.params)
    if not tries:
        return None
    text = (
        "Pruned trials count here, at their projected score: leaving them out would hide the settings that "
        "did badly. A parameter inside a branch is judged on the trials that took the branch. Several "
        "parameters change from one trial to the next, so read these as hints, not as controlled experiments."
    )
    effects = _effects([one for one, _ in parameters(tree) if one.name in tries], points, title)
    # On a branch that few trials took, chance alone gives a parameter most of the importance.
    judged = [name for name, count in tries.items() if count >= _FEWEST_TRIES]
    if len(judged) < len(tries):
        text += f" A parameter gets an importance once {_FEWEST_TRIES} trials have used it."
    if not judged or len({point.score for point in points}) == 1:
        return Section("Parameters", text, [effects])
    shares = _importances(tree, judged, points, metric)
    rows = [{"parameter": name, "importance": share, "trials": tries[name]} for name, share in shares.items()]
    return Section("Parameters", text, [_bars(shares, title), effects], [ReportTable("importance", rows, shown=False)])


def _importances(tree: Tree, names: list[str], points: list[_Point], metric: str) -> dict[str, float]:
    by_name = distributions(tree, (one.name for one, _ in parameters(tree)))
    with quiet_optuna(), warnings.catch_warnings():
        # About a lone trial that lacks a parameter, which adds nothing to its importance anyway.
        warnings.filterwarnings("ignore", "Some regimes for parameter")
        study = optuna.create_study(direction="maximize")
        study.add_trials(
            optuna.create_trial(
                params=point.trial.params,
                distributions={name: by_name[name] for name in point.trial.params},
                value=METRICS[metric].sign * point.score,
            )
            for point in points
        )
        evaluator = PedAnovaImportanceEvaluator(target_quantile=_TOP_SHARE)
        return get_param_importances(study, evaluator=evaluator, params=names)


def _bars(shares: dict[str, float], title: str) -> Picture:
    axes = drawing.canvas(0.5 + 0.24 * len(shares), wide=True)
    bars = axes.barh(range(len(shares)), list(shares.values()), color=drawing.BLUE, height=0.65)
    axes.bar_label(bars, fmt="{:.0%}", padding=4)
    axes.set_yticks(range(len(shares)), [drawing.label(name, 60) for name in shares])
    axes.set_ylim(len(shares) - 0.5, -0.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(False, axis="y")
    return drawing.picture(
        axes,
        "Importance",
        f"How much each parameter sets the best {_TOP_SHARE:.0%} of trials by {title} apart "
        "from all trials (Optuna's PED-ANOVA). The shares add up to 100% even if no parameter matters.",
    )


def _effects(shown: list[Parameter], points: list[_Point], title: str) -> Picture:
    grid = drawing.panels(len(shown), title)
    for axes, parameter in zip(grid, shown, strict=True):
        _draw_effect(axes, parameter, [point for point in points if parameter.name in point.trial.params])
    return drawing.picture(
        grid[0],
        "Effect of each parameter",
        "Filled dots are complete trials and hollow dots pruned ones. A bar marks the median of a choice.",
    )


def _draw_effect(axes: Axes, parameter: Parameter, points: list[_Point]) -> None:
    values = [point.trial.params[parameter.name] for point in points]
    scores = np.array([point.score for point in points])
    x = np.array([parameter.values.index(value) for value in values] if parameter.kind == "choice" else values)
    if parameter.kind == "choice":
        for place in np.unique(x):
            axes.hlines(np.median(scores[x == place]), place - 0.3, place + 0.3, color=drawing.INK, zorder=3)
        drawing.name_ticks(axes, list(map(setting, parameter.values)))
        x = x + np.random.default_rng(0).uniform(-0.18, 0.18, len(x))
    else:
        # The axis spans the whole range, however little of it was tried.
        axes.update_datalim([(end, scores[0]) for end in parameter.values])
    pruned = np.array([point.trial.state == "pruned" for point in points])
    axes.scatter(x[pruned], scores[pruned], **drawing.PRUNED)
    axes.scatter(x[~pruned], scores[~pruned], **drawing.COMPLETE)
    if parameter.kind == "log_uniform":
        drawing.use_log_scale(axes)
    elif parameter.kind == "int":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title(drawing.label(parameter.name, 44))
