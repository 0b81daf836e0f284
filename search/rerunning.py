"""The final rerun: an exported config at full budget, over several seeds, scored once on the test part."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..data_io.dataset import Dataset
from ..data_io.errors import InputError
from ..data_io.folders import new_folder, require_unused
from ..spaces.loading import SpaceSource, load_spaces
from ..spaces.space import Space
from ..spaces.tree import parameters
from .chatter import chatter_to
from .csv_files import write_csv
from .final_writing import write_final
from .frozen import MODEL_FOLDER
from .jobs import OnProgress, run_jobs
from .mlflow_store import Store, chosen_tracking_uri
from .plan import Plan, make_plan
from .privacy import keep_private
from .record import RUN_FILE, Run
from .refit import Refit
from .session import prepare_ray, ray_session
from .splits import folds_hash
from .tracking import show_rerun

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


def rerun(
    config: SpaceSource,
    out: Path | str,
    *,
    data: Dataset | Path | str | None = None,
    seeds: int = DEFAULT_SEEDS,
    address: str | None = None,
    tracking_uri: str | None = None,
    on_progress: OnProgress | None = None,
) -> list[Final]:
    """Train each config of an exported file on every split with `seeds` seeds, and write its ensemble to `out`.

    `data` says where the dataset is, if it has moved. Several configs get a folder each and a `summary.csv`.
    """
    keep_private()
    if seeds < 1:
        raise InputError(f"--seeds is {seeds}, and it must be at least 1.")
    out, tracking_uri = Path(out).resolve(), chosen_tracking_uri(tracking_uri)
    require_unused(out)
    refits = [Refit(_checked_plan(space, data), seeds) for space in load_spaces(config)]
    names = [""] if len(refits) == 1 else [f"config-{number + 1}" for number in range(len(refits))]
    prepare_ray(address)
    with new_folder(out) as folder, chatter_to(folder / "rerun.log"):
        _train(refits, address, on_progress)
        results = []
        for refit, name in zip(refits, names, strict=True):
            (folder / name).mkdir(exist_ok=True)
            results.append(write_final(refit, folder / name))
        if len(refits) > 1:
            write_csv(folder / "summary.csv", map(_summary_row, names, results))
    with chatter_to(out / "rerun.log"):
        return [
            _logged(refit, out, name, metrics, tracking_uri)
            for refit, name, metrics in zip(refits, names, results, strict=True)
        ]


def _checked_plan(space: Space, data: Dataset | Path | str | None) -> Plan:
    origin = space.settings.origin
    if open_values := [parameter.name for parameter, _ in parameters(space.tree)]:
        raise InputError(f"{space.source} leaves {', '.join(open_values)} open. Rerun a file from `histotune export`.")
    if data is None and not (origin and Path(origin.dataset).exists()):
        raise InputError(f"{space.source} names no dataset that exists here. Say where it is with --data.")
    plan = make_plan(space, data if data is not None else origin.dataset)  # pyright: ignore[reportOptionalMemberAccess]
    if origin and origin.fingerprint != plan.dataset.fingerprint:
        raise InputError(
            f"{space.source} was chosen on a dataset with fingerprint {origin.fingerprint}, and "
            f"{plan.dataset.path} has {plan.dataset.fingerprint}. Give the same dataset, or "
            "delete `origin` from the file to train on another."
        )
    if origin and origin.splits != folds_hash(plan.folds):
        raise InputError(
            f"{space.source} no longer gives the search's splits, so its test part could hold patients that chose "
            "the config. Put `seed` and `evaluation` back as they were exported."
        )
    plan.dataset.verify()
    for written in (space.written({}), *(origin.fold_winners if origin else ())):
        space.recipe(written).fetch()
    return plan


def _train(refits: Sequence[Refit], address: str | None, on_progress: OnProgress | None) -> None:
    jobs = [refit.jobs() for refit in refits]
    memory = max(refit.plan.space.memory_bytes for refit in refits)
    with ray_session(address):
        trained = iter(run_jobs([job for of_refit in jobs for job in of_refit], memory, on_progress))
    for refit, of_refit in zip(refits, jobs, strict=True):
        refit.receive(list(islice(trained, len(of_refit))))


def _summary_row(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    """The mean and deviation over seeds, as papers give them."""
    row = {"config": name, "trial": metrics["trial"]}
    for part in ("validation", "test"):
        for metric in metrics["by_seed"][0][part] or ():
            values = [seed[part][metric] for seed in metrics["by_seed"]]
            row[f"{part}_{metric}"] = float(np.mean(values))
            row[f"{part}_{metric}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return row | {"notes": " ".join(metrics["notes"])}


def _logged(refit: Refit, out: Path, name: str, metrics: dict[str, Any], tracking_uri: str | None) -> Final:
    """Log to the search's store if its run is still there, so that the two sit side by side."""
    origin, notes, model_uri = refit.plan.space.settings.origin, refit.notes, None
    search = Run(origin.run) if origin and Path(origin.run, RUN_FILE).exists() else None
    try:
        store = Store(
            tracking_uri or (search and search.description.tracking_uri),
            (search.path if search else out).parent,
        )
        run_name = f"{out.name} {name}".strip()
        model_uri = show_rerun(store, refit.plan.dataset, run_name, refit.config, metrics, out / name / MODEL_FOLDER)
    except Exception as error:
        _log.exception("The rerun could not be logged")
        notes.append(f"The results are saved, but MLflow did not take them: {error}")
    return Final(out / name, metrics, model_uri, notes)
