"""Trainings outside a race (reruns, site checks, outer folds), spread over Ray."""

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
from ..planning.resources import Needs
from ..trial import MAX_LOST_WORKERS
from .assignment import Assignment
from .ray.nodes import Capacity, task_options
from .ray.session import may_span_nodes


@dataclass(frozen=True)
class Job:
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


def run_jobs(jobs: Sequence[Job], needs: Needs, on_progress: OnProgress | None = None) -> list[list[Member]]:
    """Each job's members, in the order of its splits. Needs a Ray session."""
    import ray
    from ray.exceptions import NodeDiedError, OutOfMemoryError, RayError, WorkerCrashedError

    total = sum(len(job.assignment.splits) for job in jobs)
    if may_span_nodes():
        jobs = [replace(job, assignment=job.assignment.sendable()) for job in jobs]
    # Ray would retry with the same resources, and wait for ever if the last node that had them is gone.
    capacity, remote = Capacity(needs), ray.remote(max_retries=0, max_calls=0)(_train)
    slots = capacity.slots(total)
    pieces_per_job = slots.count if len(jobs) < 2 * slots.count else 1
    waiting = [(index, piece, 1) for index, job in enumerate(jobs) for piece in _pieces(job, pieces_per_job)]
    running: dict[Any, tuple[int, Job, int]] = {}
    members: list[list[Member]] = [[] for _ in jobs]
    while waiting or running:
        slots = capacity.slots(len(waiting) + len(running))
        while waiting and len(running) < slots.count:
            index, piece, attempt = waiting.pop(0)
            running[remote.options(**task_options(slots)).remote(piece, slots.cpus, slots.gpus)] = index, piece, attempt
        capacity.invite(len(waiting))
        for done in ray.wait(list(running), timeout=1)[0]:
            index, piece, attempt = running.pop(done)
            try:
                members[index] += ray.get(done)
            except RayError as error:
                is_lost = isinstance(error, NodeDiedError | OutOfMemoryError | WorkerCrashedError)
                if attempt == MAX_LOST_WORKERS or not is_lost:
                    raise SearchFailed(f"Training failed: {getattr(error, 'cause', error)!r}") from error
                waiting.append((index, piece, attempt + 1))
                capacity.slots(len(waiting) + len(running), look_now=True)
            if on_progress:
                on_progress(sum(map(len, members)), total)
    return [sorted(of_job, key=lambda member: member.split) for of_job in members]


def _pieces(job: Job, count: int) -> list[Job]:
    splits = job.assignment.splits
    ends = job.block_ends or np.linspace(0, len(splits), count + 1, dtype=int)
    parts = (splits[start:end] for start, end in pairwise([0, *ends, len(splits)]))
    return [replace(job, assignment=replace(job.assignment, splits=part)) for part in parts if part]


def _train(job: Job, threads: int, gpu_share: float) -> list[Member]:
    assignment = job.assignment.on_this_worker(threads, gpu_share)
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
