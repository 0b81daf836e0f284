"""Accuracy by augmentation method and strength, after figure 2 of the MixUp-MIL paper."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..record.status import Status
from ..stats.selection import complete_baseline
from ..tracking.runs import recipe_columns
from ..trial import Trial
from ..wording import last_part, setting, shareable
from . import drawing
from .content import ReportTable, Section

_MOST_SERIES = 6


@dataclass(frozen=True)
class _Result:
    trial: Trial
    settings: dict[str, Any]


def augmentations_section(status: Status) -> Section | None:
    by_method: dict[str, list[_Result]] = defaultdict(list)
    for trial in status.trials:
        if trial.state == "complete":
            settings = recipe_columns(trial.config)
            by_method[settings.pop("augmentation")].append(_Result(trial, settings))
    if set(by_method) <= {"none"}:
        return None
    is_grid = status.description.space["sampler"] == "grid"
    grid, baseline = drawing.panels(len(by_method), "accuracy", height=2.9), complete_baseline(status.trials)
    for axes, (method, results) in zip(grid, by_method.items(), strict=True):
        _draw_method(axes, results, is_grid)
        axes.set_title(drawing.label(method, 44))
        if baseline:
            axes.axhline(baseline.metrics["accuracy"], **drawing.GUIDE)
    caption = "Each dot is a complete trial's mean over splits, and its bar one standard deviation."
    if baseline:
        caption += " The dashed line is the baseline."
    text = "After figure 2 of the MixUp-MIL paper (Gadermayr et al. 2023). Pruned trials are left out."
    if not is_grid:
        text += " Other parameters differ between these trials too; a grid search holds them still."
    rows = [_row(method, result) for method, results in by_method.items() for result in results]
    return Section(
        "Augmentations",
        text,
        [drawing.picture(grid[0], "Accuracy by method and strength", caption)],
        [ReportTable("augmentations", rows, shown=False)],
    )


def _draw_method(axes: Axes, results: Sequence[_Result], is_grid: bool) -> None:
    strength = _strength(results, is_grid)
    values = [result.settings.get(strength or "", "") for result in results]
    if all(isinstance(value, float) for value in values):
        x = np.array(values)
    else:
        names = list(dict.fromkeys(map(setting, values)))
        drawing.name_ticks(axes, names)
        x = np.array([names.index(setting(value)) for value in values])
        x = x + np.linspace(-0.2, 0.2, len(x) + 2)[1:-1]
    series, handles = _series(results, strength, is_grid), []
    for number, members in enumerate(series.values()):
        members.sort(key=lambda member: x[member])
        trials = [results[member].trial for member in members]
        means = [trial.metrics["accuracy"] for trial in trials]
        deviations = [trial.deviations.get("accuracy", 0) for trial in trials]
        style = drawing.series_style(number) | {"linestyle": "-" if is_grid else "", "markersize": 4.5}
        handles.append(axes.errorbar(x[members], means, deviations, linewidth=1, elinewidth=0.7, **style)[0])
    if any(series):
        axes.legend(handles, [drawing.label(name, 48) for name in series], fontsize=7.5, loc="lower left")
    if all(isinstance(value, float) for value in values) and 0 < 20 * x.min() < x.max():
        drawing.use_log_scale(axes)
    axes.set_xlabel(last_part(strength or ""))


def _strength(results: Sequence[_Result], is_grid: bool) -> str | None:
    """The method's own setting that takes the most values. In a grid, another may stand in."""
    counts = _value_counts(results)
    own = [name for name in counts if name.startswith("augmentation.")]
    candidates = own or [name for name in counts if is_grid and counts[name] > 1]
    # A method's own fields follow those that it inherits, so the last one wins a tie.
    return max(reversed(candidates), key=lambda name: counts[name], default=None)


def _series(results: Sequence[_Result], strength: str | None, is_grid: bool) -> dict[str, list[int]]:
    """The results' positions, grouped by the choices that tell them apart beside the strength."""
    dividers = [
        name
        for name, count in _value_counts(results).items()
        if name != strength
        and (
            count > 1
            if is_grid
            else name.startswith("augmentation.") and isinstance(results[0].settings.get(name), str)
        )
    ]
    series: dict[str, list[int]] = defaultdict(list)
    for position, result in enumerate(results):
        choices = (
            f"{last_part(name)} {setting(result.settings[name])}" for name in dividers if name in result.settings
        )
        series[", ".join(choices)].append(position)
    return series if len(series) <= _MOST_SERIES else {"": list(range(len(results)))}


def _value_counts(results: Sequence[_Result]) -> dict[str, int]:
    names = dict.fromkeys(name for result in results for name in result.settings)
    return {name: len({str(one.settings[name]) for one in results if name in one.settings}) for name in names}


def _row(method: str, result: _Result) -> dict[str, Any]:
    trial = result.trial
    scores = {"accuracy": trial.metrics["accuracy"], "accuracy_sd": trial.deviations.get("accuracy")}
    return (
        {"trial": trial.number, "method": method}
        | scores
        | {name: shareable(value) for name, value in result.settings.items()}
    )
