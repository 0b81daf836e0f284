"""What is known of each metric, so that no other code needs to ask for its name. `scores.py` computes them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    """As a reader sees it."""
    sign: Literal[1, -1] = 1
    """1 where higher is better."""
    bounds: tuple[float, float] = (0, 1)
    pooled: bool = False
    """Scored on all splits together and not as their mean, because a few slides distort it."""
    may_lead: bool = True
    """Whether it may lead other objectives. A model that always answers the base rate has a perfect ECE."""
    ranks: bool = False
    """Whether it reads only the order of the probabilities, so that predicting one class is no fault."""
    margin: float = 0.02
    """The smallest lead that is worth more training. Scores within half of it count as level."""
    sample: Literal["patients", "positives", "negatives", "classes"] | None = "patients"
    """For a share, what limits its certainty. `classes` is for one that weighs the classes equally."""
    needs_two_classes: bool = False


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy"),
        Metric("balanced_accuracy", "balanced accuracy", sample="classes"),
        Metric("f1", "F1"),
        Metric("precision", "precision"),
        Metric("recall", "recall"),
        Metric("auc", "AUC", ranks=True, sample="classes"),
        Metric("auprc", "AUPRC", pooled=True, ranks=True, sample="classes"),
        Metric("ece", "ECE", sign=-1, pooled=True, may_lead=False, sample=None),
        Metric("nll", "NLL", sign=-1, bounds=(0, math.inf), sample=None),
        Metric("brier", "Brier score", sign=-1, sample=None),
        Metric("sensitivity", "sensitivity", sample="positives", needs_two_classes=True),
        Metric("specificity", "specificity", sample="negatives", needs_two_classes=True),
    )
}

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]


def metric_names(classes: int) -> list[str]:
    return [name for name, metric in METRICS.items() if classes == 2 or not metric.needs_two_classes]
