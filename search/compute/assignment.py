"""The training that a worker does, for a trial or for a rerun."""

import socket
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from ...data_io.dataset import Dataset, Fold
from ...data_io.errors import InputError
from ...models.fitting import fit
from ...models.memory import take_gpu_share
from ...models.task import Context, Progress, Recipe, Split
from ...spaces.own_code import Code, run_code
from ...spaces.tasks import TASKS
from ..planning.plan import Plan, as_splits
from .ray.transfer import Parcel


@dataclass(frozen=True)
class Failure:
    cause: str
    details: str = ""
    of_the_machine: bool = False
    """Not the config's fault, so the trial stays open."""


Report = list[Progress] | Failure


@dataclass(frozen=True)
class Assignment:
    """What every config of a search is trained on."""

    task: str
    code: tuple[Code, ...]
    datasets: dict[str | None, tuple[Parcel, str]]
    """By the name that a recipe gives it: each dataset, and its fingerprint."""
    weights: dict[str, Parcel]
    splits: list[Split]
    context: Context

    @staticmethod
    def of(plan: Plan, folds: Sequence[Fold] | None = None) -> "Assignment":
        splits = as_splits(folds or plan.folds)
        datasets = {None: plan.dataset} | plan.by_name
        return Assignment(
            plan.space.settings.task,
            plan.space.code,
            {name: (Parcel(dataset.path), dataset.fingerprint) for name, dataset in datasets.items()},
            {name: Parcel(path) for name, path in plan.space.fetched.items()},
            splits,
            Context(plan.space.settings.seed, epoch_size=max(len(split.train) for split in splits)),
        )

    def sendable(self) -> "Assignment":
        """For nodes that may not see the driver's files."""
        return replace(
            self,
            datasets={name: (parcel.sendable(), known) for name, (parcel, known) in self.datasets.items()},
            weights={name: parcel.sendable() for name, parcel in self.weights.items()},
        )

    def on_this_worker(self, threads: int, gpu_share: float) -> "Assignment":
        # A worker without a GPU of its own still sees them all, and Ray counts Apple's as one.
        torch.set_num_threads(threads)
        if not (gpu_share and torch.cuda.is_available()):
            return self
        take_gpu_share(gpu_share)
        return replace(self, context=replace(self.context, device="cuda"))

    def open(self, config: dict[str, Any]) -> tuple[Recipe, Dataset]:
        """The config's recipe and dataset, brought to this node."""
        run_code(self.code)
        recipe = TASKS[self.task].recipe.model_validate(config)
        parcel, fingerprint = self.datasets[recipe.dataset]
        return recipe, _open_dataset(parcel.here(), fingerprint)

    def train(self, config: dict[str, Any], splits: slice = slice(None)) -> Iterator[Progress]:
        context = replace(self.context, fetched={name: parcel.here() for name, parcel in self.weights.items()})
        return fit(*self.open(config), self.splits[splits], context)

    def run_trial(self, config: dict[str, Any], block_ends: Sequence[int]) -> Iterator[Report]:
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
            of_the_machine = isinstance(error, OSError)
            cause = f"{type(error).__name__}: {error}" + f", on {socket.gethostname()}" * of_the_machine
            yield Failure(cause, traceback.format_exc(), of_the_machine)


@lru_cache(maxsize=8)
def _open_dataset(path: Path, fingerprint: str) -> Dataset:
    """Kept open, so that a reused worker keeps its mapping and whatever the task has cached for it."""
    try:
        dataset = Dataset(path)
    except InputError as error:
        raise OSError(str(error)) from error
    if dataset.fingerprint != fingerprint:
        raise OSError(f"{path} is not the dataset that the search began with.")
    return dataset
