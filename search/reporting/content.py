"""What a report is made of. Every string is plain text, which the page escapes."""

from dataclasses import dataclass, field
from typing import Any, Literal

TableName = Literal[
    "trials",
    "leaderboard",
    "importance",
    "reliability",
    "risk",
    "confusion",
    "sites",
    "augmentations",
    "distances",
    "test-scores",
    "failures",
]
TableRows = list[dict[str, Any]]


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    source: str
    """A `data:` URI."""
    wide: bool = False


@dataclass(frozen=True)
class ReportTable:
    name: TableName
    rows: TableRows
    shown: bool = True
    """False for one that only comes as CSV."""

    @property
    def has_scores(self) -> bool:
        return self.name not in ("distances", "failures")


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    pictures: list[Picture] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)
