"""Running a search from start to finish."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from ...data_io.classes import as_names
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ...spaces.loading import SpaceSource
from ...spaces.space import Space
from ..compute.assignment import Assignment
from ..compute.choice import choose_executor
from ..compute.executor import Executor
from ..logs import logging_to
from ..planning.datasets import Data, open_datasets, space_over
from ..planning.plan import Plan, make_plan
from ..planning.resources import ResourceRequest
from ..planning.seal import use_of
from ..planning.seal_log import Use
from ..planning.splits import Division, searchable_items
from ..privacy import keep_private
from ..record.findings import Findings
from ..record.read import LOG_FILE, RUN_FILE, Run
from ..record.refresh import refresh_findings, store_findings
from ..record.status import Status, status
from ..record.write import check_resumable, open_recorder
from ..terms import Terms
from ..tracking.mirror import Mirror
from ..tracking.store import chosen_tracking_uri
from ..trial import Trial, count_finished
from .checks import nested_estimate, score_with_sites_held_out
from .driver import Driver

_SECONDS_BETWEEN_ESTIMATES = 60


@dataclass(frozen=True)
class Update:
    """Sent when a search starts (with no trial) and whenever a trial reports or finishes."""

    search: str
    finished: int
    total: int
    objectives: Sequence[str]
    terms: Terms
    trial: Trial | None = None
    under_way: float = 0
    """The running trials' progress, in trials."""


def search(
    space: SpaceSource,
    data: Data,
    out: Path | str,
    *,
    trials: int | None = None,
    target: str | None = None,
    classes: str | Sequence[str] | None = None,
    positive: str | None = None,
    time_budget: timedelta | None = None,
    overrides: Sequence[str] = (),
    parallel: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    address: str | None = None,
    local: bool = False,
    tracking_uri: str | None = None,
    on_update: Callable[[Update], None] | None = None,
) -> Status:
    """Search `space` (a file, a bundled name or a mapping) on the dataset `data`, recording into `out`.

    Calling it again resumes the search, and a larger `trials` extends it. Trials that `time_budget` cuts
    short start again on a resume, which keeps to the dataset's version that the search began with. `target` names a
    column, `classes` some of its classes, and `positive` one of two. `overrides` read `key.path=value`. Several
    datasets of the same slides are one more parameter.
    `parallel` caps the trials that run at once, and `cpus` and `gpus` set what each gets.
    `address` names a Ray cluster and `tracking_uri` an MLflow store; both default to private ones on this machine.
    `local` trains in this process, one trial at a time and without Ray.
    """
    deadline = time.monotonic() + (time_budget.total_seconds() if time_budget else math.inf)
    out = Path(out).resolve()
    tracking_uri = chosen_tracking_uri(tracking_uri)
    plan = checked_plan(
        space,
        data,
        out,
        as_overrides(overrides, trials, target, classes, positive),
        ResourceRequest(parallel, cpus, gpus),
    )
    with choose_executor(address, local) as executor:
        return _Search(executor, tracking_uri, out.parent, deadline, on_update).run(plan, out, out.name)


def as_overrides(
    overrides: Sequence[str],
    trials: int | None,
    target: str | None,
    classes: str | Sequence[str] | None,
    positive: str | None,
) -> list[str]:
    """The options that stand for a key of the space, after those of `--set`."""
    options = {"trials": trials, "target": target, "classes": classes and as_names(classes), "positive": positive}
    given = {key: value for key, value in options.items() if value is not None}
    return [*overrides, *(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items())]


def checked_plan(space: SpaceSource, data: Data, out: Path, overrides: Sequence[str], request: ResourceRequest) -> Plan:
    """Everything that can refuse a search, the quickest checks first. Writes nothing."""
    keep_private()
    datasets = open_datasets(data)
    loaded = space_over(list(datasets), space, overrides)
    plan = (
        _resumed_plan(Run(out), loaded, datasets, request)
        if (out / RUN_FILE).exists()
        else make_plan(loaded, datasets, request, unrecorded=[*_uses_in_format_1(out, loaded, datasets)])
    )
    check_resumable(out, plan)
    plan.prepare()
    return plan


def _uses_in_format_1(out: Path, space: Space, datasets: dict[str, Dataset]) -> Iterator[Use]:
    """That format kept no record in the dataset, but its runs usually lie beside the new one."""
    dataset = next(iter(datasets.values()))
    first = dataset.stored.first
    if (
        first.get("began_in_format_1")
        and dataset.for_target(space.settings.target).target_name == first["rules"]["target"]
    ):
        for file in out.parent.glob(f"*/{RUN_FILE}"):
            with suppress(InputError, TypeError):
                run = Run(file.parent)
                if run.description.began_in_format_1 and first["fingerprint"] in run.description.fingerprints:
                    yield use_of(Dataset(dataset.path, 1), run.folds, "auto")


def _resumed_plan(run: Run, space: Space, datasets: dict[str, Dataset], request: ResourceRequest) -> Plan:
    """On the run's own version of the data and its own test part, whatever has happened to the dataset since."""
    about, settings = run.description, space.settings
    target, classes = settings.target or about.target, settings.classes or about.space.get("classes")
    found = {name: one.as_it_was(about.fingerprints, target, classes) for name, one in datasets.items()}
    searched = {name: found[name] or one.for_target(target, classes) for name, one in datasets.items()}
    earlier = Division(searchable_items(run.folds), run.folds[0].test, about.space["evaluation"].get("test", "auto"))
    return make_plan(
        space,
        searched,
        request,
        began_in_format_1=about.began_in_format_1,
        earlier=earlier if all(found.values()) else None,
    )


@dataclass
class _Search:
    """A search, and what it shares with the searches nested in it."""

    executor: Executor
    tracking_uri: str | None
    store_folder: Path
    deadline: float
    on_update: Callable[[Update], None] | None

    def run(self, plan: Plan, out: Path, name: str, *, inner: bool = False) -> Status:
        needs = plan.needs
        self.executor.check(needs)
        if not inner:
            plan.enter_in_seal_log()
        with open_recorder(out, plan, name, self.tracking_uri) as recorder, logging_to(out / LOG_FILE):
            run = recorder.run
            mirror = Mirror(run, self.tracking_uri or run.description.tracking_uri, self.store_folder)
            follower = _Follower(run, plan, mirror, self.on_update)
            driver = Driver(plan, recorder, follower.hear)
            try:
                if driver.remaining:
                    self.executor.run_trials(driver, Assignment.of(plan, self.executor.share), needs, self.deadline)
                findings = refresh_findings(run)
                if findings and not inner and not driver.remaining and time.monotonic() < self.deadline:
                    self._check_winner(plan, run, findings)
            finally:
                behind = mirror.close([])
        notes = [f"MLflow is behind the record ({behind}). Repeat the command to let it catch up."] if behind else []
        return status(out, notes + plan.notes)

    def _check_winner(self, plan: Plan, run: Run, findings: Findings) -> None:
        if findings.sites and findings.sites.is_pending:
            sites = score_with_sites_held_out(self.executor, plan, run, findings)
            findings = store_findings(run, replace(findings, sites=sites))
        if findings.estimate.method != "nested" and (plans := plan.inner_plans()):
            results = [
                self.run(inner, run.path / "nested" / str(fold), f"{run.description.name}-outer-{fold}", inner=True)
                for fold, inner in enumerate(plans)
            ]
            winners = [result.best.config for result in results if result.best and not result.unfinished]
            if len(winners) == len(plans) and time.monotonic() < self.deadline:
                store_findings(run, replace(findings, estimate=nested_estimate(self.executor, plans, winners)))


class _Follower:
    """Passes each finished trial on to MLflow and the caller, and keeps the stored estimate fresh."""

    def __init__(self, run: Run, plan: Plan, mirror: Mirror, on_update: Callable[[Update], None] | None) -> None:
        self._run, self._total, self._mirror, self._on_update = run, plan.space.trials, mirror, on_update
        self._finished = count_finished(run.trials())
        self._next_estimate = time.monotonic() + _SECONDS_BETWEEN_ESTIMATES
        self._tell(None)

    def hear(self, trial: Trial, under_way: float) -> None:
        if trial.state != "running":
            self._finished += 1
            self._mirror.add(trial)
        self._tell(trial, under_way)
        if (began := time.monotonic()) > self._next_estimate:
            refresh_findings(self._run)
            # Workers wait while the driver computes, so this may take a fiftieth of the time at most.
            self._next_estimate = began + max(_SECONDS_BETWEEN_ESTIMATES, 50 * (time.monotonic() - began))

    def _tell(self, trial: Trial | None, under_way: float = 0) -> None:
        if self._on_update:
            self._on_update(
                Update(
                    self._run.description.name,
                    self._finished,
                    self._total,
                    self._run.objectives,
                    self._run.terms,
                    trial,
                    under_way,
                )
            )
