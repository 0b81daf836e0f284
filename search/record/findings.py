"""What a search found: the content of `findings.json`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from ..stats.results import Comparison, Estimate


@dataclass(frozen=True)
class SiteCheck:
    """For a cohort in which sites predict the label."""

    site_auc: float | None = None
    """The out-of-fold AUC of the site alone. Format 1 has the next two in its place."""
    site_accuracy: float | None = None
    base_rate: float | None = None
    metrics: dict[str, float] | None = None
    """The winner's scores with whole sites held out."""
    interval: Sequence[float] | None = None
    """Of the lead objective among those scores."""
    held_out: int | None = None
    """How many sites were held out in turn."""
    problem: str | None = None
    """Why there are no such scores."""

    @property
    def is_pending(self) -> bool:
        return self.metrics is None and self.problem is None


@dataclass(frozen=True)
class Findings:
    trials: int
    """How many finished trials they cover."""
    best: int
    estimate: Estimate
    comparison: Comparison | None
    """None without a complete baseline."""
    indistinguishable: list[int]
    ece_floor: float
    sites: SiteCheck | None
    threshold: float | None = None
    """Of two classes, the risk above which the positive one is predicted."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        records = {"estimate": Estimate, "comparison": Comparison, "sites": SiteCheck}
        given = {one.name: stored[one.name] for one in fields(cls) if one.name in stored}
        return cls(**given | {key: record(**given[key]) for key, record in records.items() if given[key]})

    def as_json(self) -> dict[str, Any]:
        content = asdict(self)
        if self.sites:
            content["sites"] = {key: value for key, value in content["sites"].items() if value is not None}
        return content
