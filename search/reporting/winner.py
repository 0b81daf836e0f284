"""The winner's held-out predictions up close."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import auc, roc_curve

from ...data_io.errors import counted
from ...models.scores import Floats
from ..record.read import Run
from ..stats.estimate import ece_floor
from ..stats.predictions import Cases
from ..trial import Trial
from .calibration import reliability_picture, reliability_rows, risk_picture, risk_rows
from .content import Picture, ReportTable, Section
from .drawing import GUIDE, INK, canvas, label, legend, name_ticks, picture, series_style

_CLASSES_AT_HALF_WIDTH = 8


def winner_section(run: Run, best: Trial) -> Section:
    cases, classes = run.cases(best.number), run.description.classes
    bins, confusion = reliability_rows(cases), cases.scores().confusion[0]
    cells = [
        {"true": classes[true], "predicted": classes[predicted], "predictions": int(count)}
        for (true, predicted), count in np.ndenumerate(confusion)
    ]
    terms = run.terms
    pictures = [
        reliability_picture(bins, best.metrics["ece"], ece_floor(cases)),
        _roc(cases, classes),
        _confusion(confusion, classes),
    ]
    tables = [ReportTable("reliability", bins, shown=False), ReportTable("confusion", cells, shown=False)]
    if terms.positive:
        groups = risk_rows(cases)
        pictures.insert(0, risk_picture(groups, best, terms))
        tables.append(ReportTable("risk", groups, shown=False))
    state = "as they were trained"
    if run.scoring.recalibrates:
        state = f"recalibrated as the final model will be, by fits on other {terms.unit}s"
    return Section(
        "The winner",
        f"Trial {best.number}'s {len(cases.labels):,} held-out predictions for "
        f"{counted(len(np.unique(cases.patients)), terms.unit)}, {terms}. They are {state}, and pooled over the "
        f"splits: each {terms.scored} counts once for each split that held it out. These predictions also chose the "
        "winner, so they flatter it.",
        pictures,
        tables,
    )


def _roc(cases: Cases, classes: Sequence[str]) -> Picture:
    wide = len(classes) > _CLASSES_AT_HALF_WIDTH
    axes, entries = canvas(6.5 if wide else 4.2, wide=wide), {}
    axes.plot([0, 1], [0, 1], **GUIDE)
    for order, positive in enumerate([cases.rules.positive] if len(classes) == 2 else range(len(classes))):
        is_positive = cases.labels == positive
        if is_positive.any() and not is_positive.all():
            false_rate, true_rate, _ = roc_curve(is_positive, cases.probabilities[:, positive])
            name = f"{label(classes[positive], 20)} (AUC {auc(false_rate, true_rate):.3f})"
            style = series_style(order) | {"markevery": 0.15, "markersize": 4 if wide else 0}
            (entries[name],) = axes.plot(false_rate, true_rate, **style)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    legend(axes, entries, columns=4 if wide else 2)
    return picture(
        axes,
        "ROC",
        "Each named class against the rest. A pooled curve's AUC can differ from the leaderboard's mean over splits.",
    )


def _confusion(counts: Floats, classes: Sequence[str]) -> Picture:
    wide, names = len(classes) > _CLASSES_AT_HALF_WIDTH, [label(name, 20) for name in classes]
    axes = canvas(2 + 0.26 * len(classes) if wide else 2.2 + 0.3 * len(classes), wide=wide)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    edges = np.arange(len(classes) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for true, predicted in np.argwhere(counts > 0 if wide else counts >= 0).tolist():
        colour = "white" if shares[true, predicted] > 0.55 else INK
        axes.text(
            predicted,
            true,
            f"{counts[true, predicted]:.0f}",
            ha="center",
            va="center",
            color=colour,
            in_layout=False,
            size=7 if wide else 9.5,
        )
    name_ticks(axes, names)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted class", ylabel="true class")
    axes.invert_yaxis()
    axes.grid(False)
    return picture(axes, "Confusion matrix", "Counts of predictions, shaded by their share of the true class.")
