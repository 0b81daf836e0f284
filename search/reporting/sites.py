"""The winner's scores with whole hospitals held out."""

from ..record.status import Status
from .content import ReportTable, Section


def sites_section(status: Status) -> Section | None:
    findings, terms = status.findings, status.terms
    if not (findings and findings.sites and (by_site := findings.sites.metrics)):
        return None
    best = status.trials[findings.best]
    rows = [
        {
            "metric": terms.title(name),
            f"{terms.unit}s held out": best.metrics[name],
            "hospitals held out": by_site[name],
        }
        for name in dict.fromkeys([findings.estimate.metric, "accuracy", "auc", "ece"])
        if name in by_site and name in best.metrics
    ]
    return Section(
        "Hospitals",
        "In this cohort the site (the hospital that sent a slide) predicts the label. When splits hold out "
        f"{terms.unit}s, the same hospitals are on both sides, and a model can score by recognising their stain "
        f"and scanner. So trial {best.number} was trained again with whole hospitals held out. That score is "
        f"the better guide to a new hospital. Both are {terms}.",
        tables=[ReportTable("sites", rows)],
    )
