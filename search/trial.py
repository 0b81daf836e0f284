"""What the record knows of one trial."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["running", "complete", "pruned", "failed"]


@dataclass
class Trial:
    number: int
    params: dict[str, Any]
    """The values that the sampler chose. The baseline has none."""
    config: dict[str, Any]
    """The whole recipe, less settings without effect."""
    baseline: bool = False
    state: State = "running"
    metrics: dict[str, float] = field(default_factory=dict)
    """Validation scores. A pruned trial's cover only what it had trained, and are not comparable."""
    deviations: dict[str, float] = field(default_factory=dict)
    block_ends: list[int] = field(default_factory=list)
    """The split counts after which it reports. The splits of a block train together."""
    splits: int = 0
    """How many splits have predictions."""
    work: float = 0.0
    """How many splits were trained, a part-trained one counting in part."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    cause: str | None = None
    """Why it failed or was pruned."""
    pruned_by: int | None = None
    """The trial that it fell behind in a race."""
    curve: list[tuple[float, dict[str, float]]] = field(default_factory=list)
    """The first split's objectives by the fraction trained, where the task reports them."""
    sampler_values: list[float] | None = None
    """The objectives as the sampler sees them. For a pruned trial they are projected."""
    lost_workers: int = 0
    started: float = 0.0
    seconds: float = 0.0


def count_finished(trials: Iterable[Trial]) -> int:
    return sum(trial.state != "running" for trial in trials)


ONE_CLASS = "predicts one class"
UNIFORM_ATTENTION = "uniform attention"
