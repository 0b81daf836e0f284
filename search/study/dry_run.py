"""What a search would do and how long it would take, without starting it."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...models.task import Diverged, Split
from ...spaces.loading import SpaceSource
from ...spaces.tree import Parameter, overlay, parameters
from ..compute.assignment import Assignment
from ..compute.local import LocalExecutor, borrowing_this_process
from ..logs import quiet_optuna
from ..planning.datasets import Data
from ..planning.plan import Plan
from ..planning.resources import ResourceRequest, local_node, share_out
from ..record.write import check_resumable
from ..tracking.store import chosen_tracking_uri
from ..trial import count_finished
from .run import as_overrides, checked_plan
from .sampler import ConfigSampler

_CONFIGS_TIMED = 3
_SPLITS_TIMED = 4
_LONG_ENOUGH_SECONDS = 0.4


@dataclass(frozen=True)
class DryRun:
    plan: Plan
    parameters: list[Parameter]
    finished: int
    """Trials that an earlier call already finished."""
    at_once: int
    seconds: float
    """On this machine, if no trial is pruned."""


def dry_run(
    space: SpaceSource,
    data: Data,
    out: Path | str,
    *,
    trials: int | None = None,
    target: str | None = None,
    classes: str | Sequence[str] | None = None,
    positive: str | None = None,
    overrides: Sequence[str] = (),
    parallel: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    local: bool = False,
    tracking_uri: str | None = None,
) -> DryRun:
    """Make every check that `search` makes, and time a few training steps. Writes nothing."""
    chosen_tracking_uri(tracking_uri)
    plan = checked_plan(
        space,
        data,
        Path(out),
        as_overrides(overrides, trials, target, classes, positive),
        ResourceRequest(parallel, cpus, gpus),
    )
    run = check_resumable(Path(out), plan)
    finished = count_finished(run.trials()) if run else 0
    to_do = max(0, plan.space.trials - finished)
    if local:
        LocalExecutor().check(plan.needs)
    slots = share_out([local_node()], 1 if local else to_do, plan.needs)
    with borrowing_this_process(slots):
        seconds = _seconds_per_trial(plan, Assignment.of(plan).on_this_worker(slots.cpus, math.ceil(slots.gpus)))
    searches = 1 + len(plan.inner_plans())
    open_values = [parameter for parameter, _ in parameters(plan.space.tree)]
    return DryRun(plan, open_values, finished, slots.count, seconds * to_do * searches / slots.count)


def _seconds_per_trial(plan: Plan, assignment: Assignment) -> float:
    with quiet_optuna():
        trials = list(filter(None, map(ConfigSampler(plan.space, []).propose, range(_CONFIGS_TIMED))))
    per_epoch_item = [
        trial.config["training"]["epochs"] * _seconds_per_item(assignment, trial.config) for trial in trials
    ]
    return float(np.mean(per_epoch_item)) * assignment.context.epoch_size * len(assignment.splits)


def _seconds_per_item(assignment: Assignment, config: dict[str, Any]) -> float:
    """Trains on ever more items until the time is long enough to trust. The first round only warms up."""
    random, per_item = np.random.default_rng(0), 0.0
    for attempt, items in enumerate(8 * 4 ** np.arange(5)):
        size = int(min(items, assignment.context.epoch_size))
        epochs = int(items // size)
        splits = [
            Split(split.number, np.sort(random.permutation(split.train)[:size]), split.held_out[:2])
            for split in assignment.splits[:_SPLITS_TIMED]
        ]
        sample = replace(assignment, splits=splits, context=replace(assignment.context, epoch_size=size))
        began = time.perf_counter()
        with suppress(Diverged):
            list(sample.train(overlay(config, {"training": {"epochs": epochs}})))
        seconds = time.perf_counter() - began
        per_item = seconds / (epochs * size * len(splits))
        if attempt and seconds > _LONG_ENOUGH_SECONDS:
            break
    return per_item
