"""What the statistics of a search come to. Reading these needs no SciPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    low: float
    high: float
    patients: int
    """How many patients it rests on."""
    method: str = "bootstrap"


@dataclass(frozen=True)
class Comparison:
    """The winner's gain over the baseline, higher being better. Each bound is one-sided at 95%."""

    gain: float
    low: float
    high: float
    better: bool
