"""What a score is a score of, so that every table, file and sentence says it alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ..data_io.errors import item_noun
from ..models.metrics import CLASS_WEIGHTED, METRICS

SCORED_PARTS = ("validation", "test", "optimistic")
"""A final model's. `optimistic` stands in for `test` where the test labels helped to pick the config."""


@dataclass(frozen=True)
class Terms:
    level: str
    """`patient` or `slide`, which stands for an image too."""
    positive: str | None
    """None unless there are two classes."""
    patients_known: bool
    item: str
    """`slide` or `image`."""

    @classmethod
    def of(cls, space: Mapping[str, Any], patients_known: bool) -> Self:
        """`space` is a resolved space as it is stored."""
        item = item_noun("bags" if space["task"] == "mil" else "images")
        return cls(space["evaluation"]["score_by"], space["positive"], patients_known, item)

    @property
    def scored(self) -> str:
        """What each scored case is."""
        return "patient" if self.level == "patient" else self.item

    @property
    def unit(self) -> str:
        """What is split and resampled."""
        return "patient" if self.patients_known else self.item

    def title(self, metric: str) -> str:
        """The metric's name, with the positive class if the score depends on it."""
        depends = self.positive is not None and METRICS[metric].depends_on_positive
        return f"{METRICS[metric].title} for {self.positive}" if depends else METRICS[metric].title

    def as_columns(self) -> dict[str, Any]:
        return {"level": self.level, "positive": self.positive}

    def as_json(self) -> dict[str, Any]:
        return self.as_columns() | {"patients_known": self.patients_known, "class_weighted": list(CLASS_WEIGHTED)}

    def __str__(self) -> str:
        return f"scored by {self.scored}" + (f", with {self.positive} as positive" if self.positive else "")
