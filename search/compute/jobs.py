"""Trainings outside a race (reruns, site checks, outer folds)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data_io.dataset import Indices
from ...data_io.progress import OnProgress
from ...models.fitting import apply
from ...models.task import Inference, Weights
from ..errors import SearchFailed
from ..planning.plan import Plan
from ..planning.resources import Needs, Slots
from ..stats.predictions import Predictions
from .assignment import Assignment
from .executor import Executor, WorkerDied


@dataclass(frozen=True)
class TrainingJob:
    """Train `config` on the assignment's splits, and apply each model to `also_predict`."""

    assignment: Assignment
    config: dict[str, Any]
    also_predict: Indices = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    block_ends: Sequence[int] = ()
    """Where to cut the splits into pieces that train together. By default, wherever fills the slots."""


@dataclass(frozen=True)
class Member:
    """One trained model."""

    split: int
    seed: int
    validation_logits: NDArray[np.float32]
    weights: Weights
    also_predicted: Inference | None


@dataclass(frozen=True)
class _Piece:
    """The splits of a job that one worker trains together."""

    job_number: int
    job: TrainingJob

    def __str__(self) -> str:
        return "Training"


def run_jobs(
    executor: Executor, jobs: Sequence[TrainingJob], needs: Needs, on_progress: OnProgress | None = None
) -> list[list[Member]]:
    """Each job's members, in the order of its splits."""
    total = sum(len(job.assignment.splits) for job in jobs)
    slots = executor.slots(total, needs)
    if slots.cpus == 1:
        # Few pieces would leave cores over for threads, which round differently from the search's trials.
        needs = replace(needs, request=replace(needs.request, cpus=1))
    pieces_per_job = slots.count if len(jobs) < 2 * slots.count else 1
    pieces = [_Piece(number, part) for number, job in enumerate(jobs) for part in _parts(job, pieces_per_job)]
    members: list[list[Member]] = [[] for _ in jobs]
    for piece, outcome in executor.map(_train, pieces, needs):
        if isinstance(outcome, WorkerDied):
            raise SearchFailed(f"Training failed: {outcome.cause}.")
        members[piece.job_number] += outcome
        if on_progress:
            on_progress(sum(map(len, members)), total)
    return [sorted(of_job, key=lambda member: member.split) for of_job in members]


def out_of_fold(plan: Plan, members: Sequence[Member]) -> Predictions:
    """The validation logits of the members' splits, averaged over their seeds."""
    by_split: dict[int, list[NDArray[np.float32]]] = defaultdict(list)
    for member in members:
        by_split[member.split].append(member.validation_logits)
    return Predictions.gather(
        (split, plan.folds[split].validation, np.mean(logits, axis=0)) for split, logits in by_split.items()
    )


def ensemble_logits(members: Sequence[Member]) -> NDArray[np.float32]:
    """The members' mean for the items of `TrainingJob.also_predict`."""
    return np.mean([member.also_predicted.logits for member in members if member.also_predicted], axis=0)


def _parts(job: TrainingJob, count: int) -> list[TrainingJob]:
    splits = job.assignment.splits
    ends = job.block_ends or np.linspace(0, len(splits), count + 1, dtype=int)
    parts = (splits[start:end] for start, end in pairwise([0, *ends, len(splits)]))
    return [replace(job, assignment=replace(job.assignment, splits=part)) for part in parts if part]


def _train(piece: _Piece, slots: Slots) -> list[Member]:
    job = piece.job
    assignment = job.assignment.on_this_worker(slots.cpus, slots.gpus)
    assignment = replace(assignment, context=replace(assignment.context, keep_weights=True))
    (recipe, dataset), context = assignment.open(job.config), assignment.context
    members = []
    for progress in assignment.train(job.config):
        if progress.weights is not None:
            inference = None
            if len(job.also_predict):
                inference = apply(
                    recipe, progress.weights, len(dataset.classes), dataset, job.also_predict, context.device
                )
            members.append(Member(progress.split, context.seed, progress.logits, progress.weights, inference))
    return members
