"""The winner's held-out predictions up close: calibration, ROC, confusion and hospitals."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import auc, roc_curve

from ...models.metrics import METRICS
from ...models.scores import Floats, confidence_bins
from ..record.findings import Findings
from ..record.read import Run
from ..stats.estimate import ece_floor
from ..stats.predictions import Cases
from ..trial import Trial
from .content import Picture, ReportTable, Rows, Section
from .drawing import BLUE, GUIDE, INK, canvas, label, legend, name_ticks, picture, series_style

_CLASSES_AT_HALF_WIDTH = 8


def winner_section(run: Run, best: Trial) -> Section:
    cases, classes = run.cases(best.number), run.description.classes
    bins, confusion = _reliability_rows(cases), cases.scores().confusion[0]
    cells = [
        {"true": classes[true], "predicted": classes[predicted], "predictions": int(count)}
        for (true, predicted), count in np.ndenumerate(confusion)
    ]
    patients = len(np.unique(cases.patients))
    return Section(
        "The winner",
        f"Trial {best.number}'s {len(cases.labels):,} held-out predictions for {patients:,} patients, "
        "pooled over the splits. A patient counts once for each split that held them out. These "
        "predictions also chose the winner, so they flatter it.",
        [
            _reliability(bins, best.metrics["ece"], ece_floor(cases)),
            _roc(cases, classes),
            _confusion(confusion, classes),
        ],
        [ReportTable("reliability", bins, shown=False), ReportTable("confusion", cells, shown=False)],
    )


def sites_section(findings: Findings | None, trials: Sequence[Trial]) -> Section | None:
    if not (findings and findings.sites and (by_site := findings.sites.metrics)):
        return None
    best = trials[findings.best]
    rows = [
        {
            "metric": METRICS[name].title,
            "patients held out": best.metrics[name],
            "hospitals held out": by_site[name],
        }
        for name in dict.fromkeys([findings.estimate.metric, "accuracy", "auc", "ece"])
        if name in by_site and name in best.metrics
    ]
    return Section(
        "Hospitals",
        "In this cohort the site (the hospital that sent a slide) predicts the label. When splits hold out "
        "patients, the same hospitals are on both sides, and a model can score by recognising their stain "
        f"and scanner. So trial {best.number} was trained again with whole hospitals held out. That score is "
        "the better guide to a new hospital.",
        tables=[ReportTable("sites", rows)],
    )


def _reliability_rows(cases: Cases) -> Rows:
    confidence, right = cases.probabilities.max(axis=1), cases.probabilities.argmax(axis=1) == cases.labels
    bins = confidence_bins(confidence, cases.ece_bins)
    return [
        {
            "above": number / cases.ece_bins,
            "up_to": (number + 1) / cases.ece_bins,
            "predictions": int(np.sum(bins == number)),
            "confidence": float(confidence[bins == number].mean()),
            "accuracy": float(right[bins == number].mean()),
        }
        for number in np.unique(bins).tolist()
    ]


def _reliability(bins: Rows, ece: float, floor: float) -> Picture:
    confidence, accuracy, counts = (
        np.array([row[key] for row in bins]) for key in ("confidence", "accuracy", "predictions")
    )
    axes, start = canvas(4.2), bins[0]["above"]
    entries = {
        "perfect calibration": axes.plot([start, 1], [start, 1], **GUIDE)[0],
        "the winner": axes.plot(confidence, accuracy, color=BLUE, linewidth=1)[0],
    }
    axes.scatter(confidence, accuracy, 12 + 260 * counts / counts.max(), color=BLUE, linewidths=0, clip_on=False)
    axes.set(xlabel="confidence in the predicted class", ylabel="share of predictions that were right")
    axes.set_title(f"ECE {ece:.3f}, floor {floor:.3f}")
    legend(axes, entries)
    return picture(
        axes,
        "Reliability",
        "Dots below the diagonal are overconfident, and larger dots hold more predictions. ECE is their mean "
        "distance from it. The floor is what a perfectly calibrated model would score by chance on "
        "this many patients.",
    )


def _roc(cases: Cases, classes: Sequence[str]) -> Picture:
    wide = len(classes) > _CLASSES_AT_HALF_WIDTH
    axes, entries = canvas(6.5 if wide else 4.2, wide=wide), {}
    axes.plot([0, 1], [0, 1], **GUIDE)
    for order, positive in enumerate([1] if len(classes) == 2 else range(len(classes))):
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
