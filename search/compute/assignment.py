"""The training that a worker does, for a trial or for a rerun."""

import socket
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ...data_io.targets import Target
from ...models.fitting import fit
from ...models.task import Context, Progress, Recipe, Split
from ...spaces.own_code import Code, run_code
from ...spaces.tasks import TASKS
from ..planning.plan import Plan, as_splits
from ..planning.resources import use_slot


@dataclass(frozen=True)
class Failure:
    cause: str
    details: str = ""
    is_machine_fault: bool = False
    """Not the config's fault, so the trial stays open."""


TrialReport = list[Progress] | Failure


@dataclass(frozen=True)
class SharedPath:
    """A file or folder that workers need, at a path that all of them see."""

    path: Path

    def here(self) -> Path:
        """Where this machine has it."""
        return self.path


@dataclass(frozen=True)
class SharedDataset:
    folder: SharedPath
    version: int
    target: Target | None
    fingerprint: str


@dataclass(frozen=True)
class Assignment:
    """What every config of a search is trained on."""

    task: str
    code: tuple[Code, ...]
    datasets: dict[str | None, SharedDataset]
    """By the name that a recipe gives it."""
    weights: dict[str, SharedPath]
    splits: list[Split]
    context: Context

    @staticmethod
    def of(plan: Plan, share: Callable[[Path], SharedPath] = SharedPath) -> "Assignment":
        splits = as_splits(plan.folds)
        datasets = {None: plan.dataset} | plan.by_name
        return Assignment(
            plan.space.settings.task,
            plan.space.code,
            {
                name: SharedDataset(share(one.path), one.version, one.target, one.fingerprint)
                for name, one in datasets.items()
            },
            {name: share(path) for name, path in plan.space.fetched.items()},
            splits,
            Context(plan.space.settings.seed, epoch_size=max(len(split.train) for split in splits)),
        )

    def on_this_worker(self, threads: int, gpu_share: float) -> "Assignment":
        return replace(self, context=replace(self.context, device=use_slot(threads, gpu_share)))

    def open(self, config: dict[str, Any]) -> tuple[Recipe, Dataset]:
        """The config's recipe and dataset, brought to this node."""
        run_code(self.code)
        recipe = TASKS[self.task].recipe.model_validate(config)
        shared = self.datasets[recipe.dataset]
        return recipe, _open_dataset(shared.folder.here(), shared.version, shared.target, shared.fingerprint)

    def train(self, config: dict[str, Any], splits: slice = slice(None)) -> Iterator[Progress]:
        context = replace(self.context, fetched={name: shared.here() for name, shared in self.weights.items()})
        return fit(*self.open(config), self.splits[splits], context)

    def run_trial(self, config: dict[str, Any], block_ends: Sequence[int]) -> Generator[TrialReport]:
        """Report each block of finished splits, and the epochs of the first split where the task gives them."""
        try:
            for start, end in pairwise([0, *block_ends]):
                finished = []
                for progress in self.train(config, slice(start, end)):
                    if progress.fraction >= 1:
                        finished.append(progress)
                    elif progress.split == 0:
                        yield [progress]
                yield finished
        except Exception as error:
            cause, details = f"{type(error).__name__}: {error}", traceback.format_exc()
            if isinstance(error, OSError):
                yield Failure(f"{cause}, on {socket.gethostname()}", details, is_machine_fault=True)
            else:
                yield Failure(cause, details)


@lru_cache(maxsize=8)
def _open_dataset(path: Path, version: int, target: Target | None, fingerprint: str) -> Dataset:
    """Kept open, so that a reused worker keeps its mapping and whatever the task has cached for it."""
    try:
        dataset = Dataset(path, version, target)
    except InputError as error:
        raise OSError(str(error)) from error
    if dataset.fingerprint != fingerprint:
        raise OSError(f"{path} is not the dataset that the search began with.")
    return dataset
