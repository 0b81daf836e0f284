"""The final rerun: an exported config at full budget, over several seeds, scored once on the test part."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...data_io.csv_files import write_csv
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ...data_io.folders import new_folder, require_unused
from ...data_io.progress import OnProgress
from ...models.metrics import METRICS
from ...spaces.loading import SpaceSource, load_spaces
from ...spaces.settings import EXPORT_FORMAT
from ...spaces.space import Space
from ...spaces.tree import parameters
from ..compute.choice import choose_executor
from ..compute.executor import Executor
from ..compute.jobs import run_jobs
from ..inference.model import MODEL_FOLDER
from ..logs import logging_to
from ..planning.datasets import Data, open_datasets
from ..planning.plan import Plan, make_plan
from ..planning.resources import ResourceRequest
from ..planning.splits import folds_hash
from ..privacy import keep_private
from ..record.read import RUN_FILE, Run
from ..terms import SCORED_PARTS, Terms
from ..tracking.runs import show_rerun
from ..tracking.store import MlflowStore, chosen_tracking_uri
from .ensemble import Refit
from .write import write_final

DEFAULT_SEEDS = 3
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
    parallel: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    address: str | None = None,
    local: bool = False,
    tracking_uri: str | None = None,
    on_progress: OnProgress | None = None,
) -> list[Final]:
    """Train each config of an exported file on every split with `seeds` seeds, and write its ensemble to `out`.

    `data` says where the dataset is, if it has moved. Several configs get a folder each and a `summary.csv`.
    The other options are as in `search`.
    """
    keep_private()
    if seeds < 1:
        raise InputError(f"--seeds is {seeds}, and it must be at least 1.")
    out, tracking_uri = Path(out).resolve(), chosen_tracking_uri(tracking_uri)
    require_unused(out)
    refits = [
        Refit(checked_rerun_plan(space, data, ResourceRequest(parallel, cpus, gpus)), seeds)
        for space in load_spaces(config)
    ]
    names = [""] if len(refits) == 1 else [f"config-{number + 1}" for number in range(len(refits))]
    executor = choose_executor(address, local)
    with new_folder(out) as folder, logging_to(folder / "rerun.log"):
        with executor:
            _train(executor, refits, on_progress)
        results = []
        for refit, name in zip(refits, names, strict=True):
            (folder / name).mkdir(exist_ok=True)
            results.append(write_final(refit, folder / name))
        if len(refits) > 1:
            write_csv(folder / "summary.csv", map(_summary_row, names, results))
    with logging_to(out / "rerun.log"):
        return [
            _logged(refit, out, name, metrics, tracking_uri)
            for refit, name, metrics in zip(refits, names, results, strict=True)
        ]


def checked_rerun_plan(space: Space, data: Data | None, request: ResourceRequest) -> Plan:
    origin = space.settings.origin
    if open_values := [parameter.name for parameter, _ in parameters(space.tree)]:
        raise InputError(f"{space.source} leaves {', '.join(open_values)} open. Rerun a file from `histotune export`.")
    if origin and origin.format_version > EXPORT_FORMAT:
        raise InputError(f"{space.source} was exported by a later histotune. Upgrade histotune.")
    is_format_1 = origin is not None and origin.format_version == 1
    plan = make_plan(space, _datasets(space, data), request, began_in_format_1=is_format_1)
    if origin and origin.splits != folds_hash(plan.folds):
        raise InputError(
            f"{space.source} no longer gives the search's splits, so its test part could hold patients that chose "
            "the config. Put `seed` and `evaluation` back as they were exported."
        )
    plan.prepare()
    return plan


def _datasets(space: Space, data: Data | None) -> dict[str, Dataset]:
    """The config's own dataset first. An export's datasets are known by fingerprint, wherever they are now."""
    origin, given = space.settings.origin, open_datasets(data) if data else {}
    if origin is None and not given:
        raise InputError(f"{space.source} names no dataset. Say where it is with --data.")
    name = space.recipe(space.written({})).dataset or ""
    if origin is None:
        return {name: given[name]} if name in given else given
    own = origin.datasets.get(name, {"path": origin.dataset, "fingerprint": origin.fingerprint})
    named = {recipe.dataset for recipe in space.corners()}
    wanted = {name: own} | {other: entry for other, entry in origin.datasets.items() if other in named}
    if name and origin.datasets and name not in origin.datasets:
        raise InputError(f"{space.source} was not exported for the dataset {name!r}. Delete `origin` from the file.")
    return {key: _find(space, entry["path"], entry["fingerprint"], [*given.values()]) for key, entry in wanted.items()}


def _find(space: Space, path: str, fingerprint: str, given: list[Dataset]) -> Dataset:
    if not given and not Path(path).exists():
        raise InputError(f"{space.source} names no dataset that exists here ({path}). Say where it is with --data.")
    candidates = given or [Dataset(path)]
    for dataset in candidates:
        if dataset.fingerprint == fingerprint:
            return dataset
    others = ", ".join(f"{dataset.path} has {dataset.fingerprint}" for dataset in candidates)
    raise InputError(
        f"{space.source} was chosen on a dataset with fingerprint {fingerprint}, and {others}. "
        "Give the same dataset, or delete `origin` from the file to train on another."
    )


def _train(executor: Executor, refits: Sequence[Refit], on_progress: OnProgress | None) -> None:
    each = [refit.plan.needs for refit in refits]
    needs = replace(
        each[0], memory=max(one.memory for one in each), gpu_memory=max(one.gpu_memory or 0 for one in each)
    )
    executor.check(needs)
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
    try:
        store = MlflowStore(
            tracking_uri or (search and search.description.tracking_uri),
            (search.path if search else out).parent,
        )
        run_name = f"{out.name} {name}".strip()
        model_uri = show_rerun(store, refit.plan.dataset, run_name, refit.config, metrics, out / name / MODEL_FOLDER)
    except Exception as error:
        _log.exception("The rerun could not be logged")
        notes.append(f"The results are saved, but MLflow did not take them: {error}")
    return Final(out / name, metrics, model_uri, notes, refit.plan.terms)
