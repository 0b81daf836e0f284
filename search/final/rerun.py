"""The final rerun: an exported config at full budget, over several seeds, scored once on the test part."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...data_io.atomic_files import read_versioned
from ...data_io.csv_files import write_csv
from ...data_io.errors import InputError
from ...data_io.folders import new_folder, require_unused
from ...data_io.progress import OnProgress
from ...models.metrics import METRICS
from ...spaces.loading import SpaceSource, load_spaces
from ..compute.choice import choose_executor
from ..compute.executor import Executor
from ..compute.jobs import run_jobs
from ..inference.final_folder import CONFIG_FILE, DEPLOYMENT_FOLDER, FINAL_FORMAT, METRICS_FILE
from ..inference.model import MODEL_FOLDER
from ..logs import logging_to
from ..planning.datasets import Data
from ..planning.resources import ResourceRequest
from ..privacy import keep_private
from ..record.read import RUN_FILE, Run
from ..terms import SCORED_PARTS, Terms
from ..tracking.runs import show_rerun
from ..tracking.store import MlflowStore, chosen_tracking_uri
from .ensemble import Refit
from .plans import checked_rerun_plan, deployment_plan
from .write import write_final

DEFAULT_SEEDS = 3
_LOG_FILE = "rerun.log"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Final:
    path: Path
    metrics: dict[str, Any]
    """The content of `metrics.json`."""
    model_uri: str | None
    """For `mlflow.pyfunc.load_model`. None if MLflow could not be reached; `path / "model"` loads too."""
    notes: list[str]
    terms: Terms


def rerun(
    config: SpaceSource,
    out: Path | str,
    *,
    data: Data | None = None,
    seeds: int = DEFAULT_SEEDS,
    deploy: bool = False,
    parallel: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    address: str | None = None,
    local: bool = False,
    tracking_uri: str | None = None,
    on_progress: OnProgress | None = None,
) -> list[Final]:
    """Train each config of an exported file on every split with `seeds` seeds, and write its ensemble to `out`.

    It trains on the version of the dataset that was searched, or on `data`, and tests on nobody who chose the config.
    Several configs get a folder each and a `summary.csv`. `deploy` then trains on all patients, into `out/deployment`,
    which is the last of the results. It can be added to a finished rerun. The other options are as in `search`.
    """
    keep_private()
    if seeds < 1:
        raise InputError(f"--seeds is {seeds}, and it must be at least 1.")
    out, tracking_uri = Path(out).resolve(), chosen_tracking_uri(tracking_uri)
    request = ResourceRequest(parallel, cpus, gpus)
    require_unused(out / DEPLOYMENT_FOLDER if deploy and (out / METRICS_FILE).exists() else out)
    refits = [Refit(checked_rerun_plan(space, data, request), seeds) for space in load_spaces(config)]
    if deploy and len(refits) > 1:
        raise InputError("--deploy trains one config, and this file has several. Export the one that you want.")
    deployed = Refit(deployment_plan(refits[0].plan), seeds, for_deployment=True) if deploy else None
    finals = [earlier] if deploy and (earlier := _tested_earlier(refits[0], out)) else []
    if not finals:
        require_unused(out)
        results = _test(refits, out, choose_executor(address, local), on_progress)
        finals = [_logged(refit, out, *result, tracking_uri) for refit, result in zip(refits, results, strict=True)]
    if deployed:
        metrics = _deploy(deployed, refits[0], out, choose_executor(address, local), on_progress)
        finals.append(_logged(deployed, out, DEPLOYMENT_FOLDER, metrics, tracking_uri))
    return finals


def _test(
    refits: Sequence[Refit], out: Path, executor: Executor, on_progress: OnProgress | None
) -> list[tuple[str, dict[str, Any]]]:
    """Train and score. Returns each config's folder below `out`, and its `metrics.json`."""
    names = [""] if len(refits) == 1 else [f"config-{number + 1}" for number in range(len(refits))]
    with new_folder(out) as folder, logging_to(folder / _LOG_FILE):
        with executor:
            _train(executor, refits, on_progress)
        scorings = [refit.plan.enter_scoring() for refit in refits]
        results = []
        for refit, name, scoring in zip(refits, names, scorings, strict=True):
            (folder / name).mkdir(exist_ok=True)
            results.append(write_final(refit, folder / name, scoring))
        if len(refits) > 1:
            write_csv(folder / "summary.csv", map(_summary_row, names, results))
    return list(zip(names, results, strict=True))


def _deploy(
    refit: Refit, tested: Refit, out: Path, executor: Executor, on_progress: OnProgress | None
) -> dict[str, Any]:
    with new_folder(out / DEPLOYMENT_FOLDER) as folder, logging_to(out / _LOG_FILE):
        if refit.plan is tested.plan and tested.members:
            refit.members = tested.members
        else:
            with executor:
                _train(executor, [refit], on_progress)
        return write_final(refit, folder)


def _tested_earlier(refit: Refit, out: Path) -> Final | None:
    """The rerun in `out`, if it is of this config and this data."""
    if not (out / METRICS_FILE).exists():
        return None
    metrics = read_versioned(out / METRICS_FILE, FINAL_FORMAT)
    (earlier,), plan = load_spaces(out / CONFIG_FILE), refit.plan
    is_same = metrics["fingerprint"] == plan.dataset.fingerprint and Refit.config_of(earlier) == refit.config
    return Final(out, metrics, None, metrics["notes"], plan.terms) if is_same else None


def _train(executor: Executor, refits: Sequence[Refit], on_progress: OnProgress | None) -> None:
    each = [refit.plan.needs for refit in refits]
    needs = replace(
        each[0], memory=max(one.memory for one in each), gpu_memory=max(one.gpu_memory or 0 for one in each)
    )
    executor.check(needs)
    for refit in refits:
        if not refit.for_deployment:
            refit.plan.enter_in_seal_log()
    jobs = [refit.jobs(executor) for refit in refits]
    trained = iter(run_jobs(executor, [job for of_refit in jobs for job in of_refit], needs, on_progress))
    for refit, of_refit in zip(refits, jobs, strict=True):
        refit.receive(list(islice(trained, len(of_refit))))


def _summary_row(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    """The mean and deviation over seeds, as papers give them."""
    row = {"config": name, "trial": metrics["trial"]}
    for part in SCORED_PARTS:
        of_seeds = [seed.get(part) or {} for seed in metrics["by_seed"]]
        for metric in (metric for metric in METRICS if all(metric in scores for scores in of_seeds)):
            values = [scores[metric] for scores in of_seeds]
            row[f"{part}_{metric}"] = float(np.mean(values))
            row[f"{part}_{metric}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    row |= {key: " ".join(metrics[key]) for key in ("notes", "class_weighted")}
    return row | {key: metrics[key] for key in ("level", "positive")}


def _logged(refit: Refit, out: Path, name: str, metrics: dict[str, Any], tracking_uri: str | None) -> Final:
    """Log to the search's store if its run is still there, so that the two sit side by side."""
    origin, notes, model_uri = refit.plan.space.settings.origin, refit.notes, None
    search = Run(origin.run) if origin and Path(origin.run, RUN_FILE).exists() else None
    with logging_to(out / _LOG_FILE):
        try:
            store = MlflowStore(
                tracking_uri or (search and search.description.tracking_uri),
                (search.path if search else out).parent,
            )
            run_name = f"{out.name} {name}".strip()
            model_uri = show_rerun(
                store, refit.plan.dataset, run_name, refit.config, metrics, out / name / MODEL_FOLDER
            )
        except Exception as error:
            _log.exception("The rerun could not be logged")
            notes.append(f"The results are saved, but MLflow did not take them: {error}")
    return Final(out / name, metrics, model_uri, notes, refit.plan.terms)
