"""What a search found: the content of `findings.json`."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from ..stats.results import Comparison, Estimate


@dataclass(frozen=True)
class SiteCheck:
    """For a cohort in which sites predict the label."""

    site_accuracy: float
    base_rate: float
    metrics: dict[str, float] | None = None
    """The winner's scores with whole sites held out."""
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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        records = {"estimate": Estimate, "comparison": Comparison, "sites": SiteCheck}
        return cls(**stored | {key: record(**stored[key]) for key, record in records.items() if stored[key]})

    def as_json(self) -> dict[str, Any]:
        content = asdict(self)
        if self.sites:
            content["sites"] = {key: value for key, value in content["sites"].items() if value is not None}
        return content
