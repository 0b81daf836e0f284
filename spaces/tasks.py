"""The tasks that a space can name."""

from dataclasses import dataclass

from ..models.mil.recipe import MilRecipe
from ..models.multiscale.recipe import MultiscaleRecipe
from ..models.task import Recipe


@dataclass(frozen=True)
class Task:
    recipe: type[Recipe]
    default_splits: int | None
    """None for a task so slow that it gets as few as will score its rarest class."""


TASKS = {
    "mil": Task(MilRecipe, default_splits=32),
    "multiscale": Task(MultiscaleRecipe, default_splits=None),
}
