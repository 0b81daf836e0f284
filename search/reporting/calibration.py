"""Whether the winner's probabilities can be trusted."""

import numpy as np

from ...models.scores import confidence_bins
from ..stats.intervals import wilson_interval
from ..stats.predictions import Cases
from ..terms import Terms
from ..trial import Trial
from .content import Picture, TableRows
from .drawing import BLUE, GUIDE, canvas, label, legend, picture

_MOST_GROUPS, _PATIENTS_PER_GROUP = 10, 20


def reliability_rows(cases: Cases) -> TableRows:
    confidence, right = cases.probabilities.max(axis=1), cases.probabilities.argmax(axis=1) == cases.labels
    bins = confidence_bins(confidence, cases.rules.ece_bins)
    return [
        {
            "above": number / cases.rules.ece_bins,
            "up_to": (number + 1) / cases.rules.ece_bins,
            "predictions": int(np.sum(bins == number)),
            "confidence": float(confidence[bins == number].mean()),
            "accuracy": float(right[bins == number].mean()),
        }
        for number in np.unique(bins).tolist()
    ]


def reliability_picture(bins: TableRows, ece: float, floor: float) -> Picture:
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
        "this many cases.",
    )


def risk_rows(cases: Cases) -> TableRows:
    """Groups of equal size by risk: with a rare class, bins of equal width would leave most in the first."""
    positive, risk = cases.rules.positive, cases.probabilities[:, cases.rules.positive]
    groups = min(max(2, len(set(cases.patients)) // _PATIENTS_PER_GROUP), _MOST_GROUPS)
    group_of = np.argsort(np.argsort(risk, kind="stable")) * groups // len(risk)
    rows = []
    for group in (cases.where(group_of == number) for number in np.unique(group_of)):
        observed = float(np.mean(group.labels == positive))
        low, high = wilson_interval(observed, len(set(group.patients)))
        row = {"predictions": len(group.labels), "risk": float(group.probabilities[:, positive].mean())}
        rows.append(row | {"observed": observed, "low": low, "high": high})
    return rows


def risk_picture(groups: TableRows, best: Trial, terms: Terms) -> Picture:
    risk, observed, low, high = (np.array([row[key] for row in groups]) for key in ("risk", "observed", "low", "high"))
    axes, top, name = canvas(4.2), min(1, 1.1 * max(risk.max(), high.max())), label(terms.positive or "", 24)
    bars = np.abs([observed - low, high - observed])
    entries = {
        "perfect calibration": axes.plot([0, top], [0, top], **GUIDE)[0],
        "the winner": axes.errorbar(risk, observed, bars, color=BLUE, marker="o", linewidth=1, elinewidth=0.7),
    }
    axes.set(xlabel=f"predicted risk of {name}", ylabel=f"share of {terms.scored}s that are {name}")
    slope, intercept = (best.metrics.get(key) for key in ("calibration_slope", "calibration_intercept"))
    if slope is not None and intercept is not None:
        axes.set_title(f"slope {slope:.2f}, intercept {intercept:+.2f}")
    legend(axes, entries)
    return picture(
        axes,
        "Risk against observed share",
        "Each dot is a group of similar risks, with a 95% interval. A slope below 1 means that the risks are too "
        "extreme, and an intercept below 0 that they are too high.",
    )
