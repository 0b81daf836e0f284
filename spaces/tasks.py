"""The tasks that a space can name."""

from dataclasses import dataclass

from ..models.mil.recipe import MilRecipe
from ..models.multiscale.recipe import MultiscaleRecipe
from ..models.task import Recipe


@dataclass(frozen=True)
class Task:
    recipe: type[Recipe]
    default_splits: int
    trial_memory_bytes: int
    """What one trial may need, which bounds how many run at once."""


TASKS = {
    "mil": Task(MilRecipe, default_splits=32, trial_memory_bytes=2 * 2**30),
    "multiscale": Task(MultiscaleRecipe, default_splits=1, trial_memory_bytes=8 * 2**30),
}
