"""What is known of each metric, so that no other code needs to ask for its name. `scores.py` computes them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

Sample = Literal["patients", "positives", "negatives", "called positive", "called negative", "classes"]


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
    sample: Sample | None = "patients"
    """For a share, what limits its certainty. `classes` is for one that weighs the classes equally."""
    needs_two_classes: bool = False
    depends_on_positive: bool = False
    class_weighted: bool = False
    """Whether it is a mean over the classes, weighted by their sizes."""
    may_be_objective: bool = True
    """False for one that some models leave undefined, or that has no better direction."""

    @property
    def ignores_class_sizes(self) -> bool:
        """Whether it judges predicted classes, and counts a rare class as much as a common one."""
        return not self.ranks and self.sample in ("classes", "positives", "negatives")


_UNBOUNDED = (-math.inf, math.inf)
_OF_TWO_CLASSES: dict[str, Any] = {"needs_two_classes": True, "depends_on_positive": True}
_DESCRIPTIVE: dict[str, Any] = _OF_TWO_CLASSES | {"pooled": True, "may_be_objective": False}
METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy"),
        Metric("balanced_accuracy", "balanced accuracy", sample="classes"),
        Metric("f1", "weighted F1", class_weighted=True),
        Metric("precision", "weighted precision", class_weighted=True),
        Metric("recall", "weighted recall", class_weighted=True),
        Metric("auc", "AUC", ranks=True, sample="classes"),
        Metric("auprc", "AUPRC", pooled=True, ranks=True, sample="classes", depends_on_positive=True),
        Metric("ece", "ECE", sign=-1, pooled=True, may_lead=False, sample=None),
        Metric("nll", "NLL", sign=-1, bounds=(0, math.inf), sample=None),
        Metric("brier", "Brier score", sign=-1, sample=None),
        Metric("sensitivity", "sensitivity", sample="positives", **_OF_TWO_CLASSES),
        Metric("specificity", "specificity", sample="negatives", **_OF_TWO_CLASSES),
        Metric("ppv", "PPV", sample="called positive", **_DESCRIPTIVE),
        Metric("npv", "NPV", sample="called negative", **_DESCRIPTIVE),
        Metric("calibration_slope", "calibration slope", bounds=_UNBOUNDED, sample=None, **_DESCRIPTIVE),
        Metric("calibration_intercept", "calibration intercept", bounds=_UNBOUNDED, sample=None, **_DESCRIPTIVE),
    )
}
CLASS_WEIGHTED = tuple(name for name, metric in METRICS.items() if metric.class_weighted)

if TYPE_CHECKING:
    ObjectiveName = str
else:
    ObjectiveName = Literal[*(name for name, metric in METRICS.items() if metric.may_be_objective)]


def metric_names(classes: int) -> list[str]:
    return [name for name, metric in METRICS.items() if classes == 2 or not metric.needs_two_classes]
