"""The training that a worker does, for a trial or for a rerun. Nothing here knows of Ray."""

import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from ..data_io.dataset import Dataset, Fold
from ..data_io.errors import InputError
from ..models.fitting import fit
from ..models.task import Context, Progress, Recipe, Split
from .plan import Plan


@dataclass(frozen=True)
class Assignment:
    """What every config of a search is trained on."""

    recipe_type: type[Recipe]
    dataset: Path
    fingerprint: str
    splits: list[Split]
    context: Context

    @staticmethod
    def of(plan: Plan, folds: Sequence[Fold] | None = None) -> "Assignment":
        splits = [Split(number, fold.train, fold.validation) for number, fold in enumerate(folds or plan.folds)]
        context = Context(plan.space.settings.seed, epoch_size=max(len(split.train) for split in splits))
        return Assignment(plan.space.task.recipe, plan.dataset.path, plan.dataset.fingerprint, splits, context)

    def on_this_worker(self, threads: int, has_gpu: bool) -> "Assignment":
        # A worker without a GPU of its own still sees them all, and Ray counts Apple's as one.
        torch.set_num_threads(threads)
        device = "cuda" if has_gpu and torch.cuda.is_available() else "cpu"
        return replace(self, context=replace(self.context, device=device))

    def open(self) -> Dataset:
        return _open_dataset(self.dataset, self.fingerprint)

    def train(self, config: dict[str, Any], splits: slice = slice(None)) -> Iterator[Progress]:
        return fit(self.recipe_type.model_validate(config), self.open(), self.splits[splits], self.context)


@dataclass(frozen=True)
class Failure:
    cause: str
    details: str = ""
    of_the_machine: bool = False
    """Not the config's fault, so the trial stays open."""


Report = list[Progress] | Failure


def run_trial(assignment: Assignment, config: dict[str, Any], block_ends: Sequence[int]) -> Iterator[Report]:
    """Report each block of finished splits, and the epochs of the first split where the task gives them."""
    try:
        for start, end in pairwise([0, *block_ends]):
            finished = []
            for progress in assignment.train(config, slice(start, end)):
                if progress.fraction >= 1:
                    finished.append(progress)
                elif progress.split == 0:
                    yield [progress]
            yield finished
    except Exception as error:
        yield Failure(f"{type(error).__name__}: {error}", traceback.format_exc(), isinstance(error, OSError))


@lru_cache(maxsize=1)
def _open_dataset(path: Path, fingerprint: str) -> Dataset:
    """Kept open, so that a reused worker keeps its mapping and whatever the task has cached for it."""
    try:
        dataset = Dataset(path)
    except InputError as error:
        raise OSError(str(error)) from error
    if dataset.fingerprint != fingerprint:
        raise OSError(f"{path} is not the dataset that the search began with.")
    return dataset
