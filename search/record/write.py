"""Creating a run folder, reopening it for a resume, and writing trials to it."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import optuna
import pyarrow as pa
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.study import StudyDirection
from optuna.trial import TrialState
from sqlalchemy.exc import OperationalError

from ...data_io.atomic_files import write_bytes, write_json, write_table
from ...data_io.dataset import SIDES
from ...data_io.errors import InputError
from ...data_io.folders import new_folder
from ...data_io.sqlite_files import sqlite_uri
from ...models.metrics import METRICS
from ...spaces.effective import flatten
from ...spaces.own_code import code_hashes, keep_code
from ...spaces.sampling import distributions
from ...spaces.space import Space
from ...spaces.yaml_file import dump_documents
from ..logs import quiet_optuna
from ..planning.plan import Plan
from ..planning.seal_log import item_marks
from ..planning.sites import site_auc
from ..planning.splits import folds_hash, folds_overlap, searchable_items
from ..privacy import without_password
from ..stats.predictions import Predictions
from ..trial import Trial
from ..versions import library_versions
from .read import (
    CODE_FOLDER,
    LOCK_FILE,
    PREDICTIONS_FOLDER,
    RUN_FILE,
    RUN_FORMAT,
    SPACE_FILE,
    SPLITS_FILE,
    STUDY_FILE,
    Description,
    Run,
)
from .study_file import TRIAL_ATTRIBUTE

_STUDY_NAME = "histotune"
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def directions(space: Space) -> list[StudyDirection]:
    return [
        StudyDirection.MAXIMIZE if METRICS[name].sign > 0 else StudyDirection.MINIMIZE
        for name in space.settings.objective
    ]


def check_resumable(out: Path, plan: Plan) -> Run | None:
    """The run to resume, or None if `out` is free. Refuses anything else."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return None
    if not (out / RUN_FILE).exists():
        raise InputError(f"{out} exists and is not a run. Choose another --out.")
    run = Run(out)
    before, now = flatten(run.description.space), flatten(plan.space.document)
    # The fingerprint covers what the last two decide.
    may_differ = {"trials", "target", "classes"}
    if run.description.format_version == 1:
        # It stored these before they were settled. The splits' hash covers what they decide.
        unsettled = {"evaluation.test": ("auto",), "evaluation.group_by": ("patient", None)}
        may_differ |= {key for key, values in unsettled.items() if before.get(key) in values}
        may_differ |= set() if plan.dataset.has_patients else {"evaluation.score_by"}
    changes = [
        f"{key} was {before.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in before | now
        if key not in may_differ and before.get(key) != now.get(key)
    ]
    if run.description.target not in (None, plan.dataset.target_name):
        changes = [f"its target is {run.description.target}, not {plan.dataset.target_name}"]
    elif run.description.fingerprint != plan.dataset.fingerprint:
        changes.insert(
            0,
            f"the dataset was {run.description.dataset} with fingerprint {run.description.fingerprint}, "
            f"and is now {plan.dataset.path} with fingerprint {plan.dataset.fingerprint}",
        )
    changes += [
        f"the dataset {name} has another fingerprint"
        for name, dataset in plan.by_name.items()
        if name in run.description.datasets and run.description.datasets[name]["fingerprint"] != dataset.fingerprint
    ]
    if not changes and run.description.code != code_hashes(plan.space.code):
        changes.append(f"your own code differs from the copy in {out / CODE_FOLDER}")
    if not changes and run.description.splits_hash != folds_hash(plan.folds):
        changes.append(
            f"its splits came from another `evaluation`, or other library versions ({run.description.versions})"
        )
    if changes:
        raise InputError(
            *(f"{out} cannot be resumed: {change}. Undo that, or choose another --out." for change in changes)
        )
    return run


@contextmanager
def open_recorder(out: Path, plan: Plan, name: str, tracking_uri: str | None) -> Iterator["Recorder"]:
    """Create or resume the run, as its only writer."""
    if check_resumable(out, plan) is None:
        _create(out, plan, name)
    lock = FileLock(out / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another search is writing to {out}. Wait for it, or choose another --out.") from None
    try:
        earlier = Run(out).description
        description = replace(
            earlier,
            format_version=RUN_FORMAT,
            patients_known=plan.dataset.has_patients,
            dataset=str(plan.dataset.path),
            datasets=_named_datasets(plan),
            space=plan.space.document,
            trials=plan.space.trials,
            tracking_uri=without_password(tracking_uri) if tracking_uri else earlier.tracking_uri,
        )
        if earlier.format_version < RUN_FORMAT:
            write_table(out / SPLITS_FILE, _splits_table(plan))
        _describe(out, description)
        with _storage(out) as storage:
            yield Recorder(Run(out), plan.space, storage)
    finally:
        lock.release()


class Recorder:
    """Writes trials: predictions first, then the study, so a finished trial always has its predictions."""

    def __init__(self, run: Run, space: Space, storage: optuna.storages.RDBStorage) -> None:
        self.run = run
        self._space = space
        self._storage = storage
        self._study_id = storage.get_study_id_from_name(_STUDY_NAME)

    def add(self, trial: Trial) -> None:
        template = optuna.create_trial(
            state=TrialState.RUNNING,
            params=trial.params,
            distributions=distributions(self._space.tree, trial.params),
            user_attrs={TRIAL_ATTRIBUTE: asdict(trial)},
        )
        template.datetime_start = datetime.fromtimestamp(trial.started)
        self._storage.create_new_trial(self._study_id, template)

    def update(self, trial: Trial, predictions: Predictions | None = None) -> None:
        if predictions is not None:
            write_table(self.run.predictions_path(trial.number), predictions.as_table())
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)
        self._storage.set_trial_user_attr(trial_id, TRIAL_ATTRIBUTE, asdict(trial))
        if trial.state != "running":
            values = trial.sampler_values if trial.state == "complete" else None
            self._storage.set_trial_state_values(trial_id, _STATES[trial.state], values)


def _create(out: Path, plan: Plan, name: str) -> None:
    dataset, auc_of_sites = plan.dataset, site_auc(plan)
    description = Description(
        format_version=RUN_FORMAT,
        key=uuid.uuid4().hex,
        name=name,
        created=time.time(),
        dataset=str(dataset.path),
        dataset_name=dataset.path.name,
        fingerprint=dataset.fingerprint,
        synthetic=dataset.synthetic,
        classes=list(dataset.classes),
        space=plan.space.document,
        trials=plan.space.trials,
        splits_hash=folds_hash(plan.folds),
        tracking_uri=None,
        versions=library_versions(),
        datasets=_named_datasets(plan),
        code=code_hashes(plan.space.code),
        site_signal={"site_auc": auc_of_sites} if auc_of_sites else None,
        patients_known=dataset.has_patients,
        folds_overlap=folds_overlap(plan.folds),
        target=dataset.target_name,
        dataset_version=dataset.version,
    )
    if out.is_dir():
        # An empty folder made in advance; this fails on any other.
        out.rmdir()
    with new_folder(out) as folder:
        (folder / PREDICTIONS_FOLDER).mkdir()
        _describe(folder, description)
        keep_code(folder / CODE_FOLDER, plan.space.code)
        write_table(folder / SPLITS_FILE, _splits_table(plan))
        with _storage(folder) as storage, quiet_optuna():
            storage.create_new_study(directions(plan.space), _STUDY_NAME)


def _named_datasets(plan: Plan) -> dict[str, dict[str, str]]:
    return {name: {"path": str(one.path), "fingerprint": one.fingerprint} for name, one in plan.by_name.items()}


def _describe(folder: Path, description: Description) -> None:
    write_bytes(folder / SPACE_FILE, dump_documents(description.space).encode())
    write_json(folder / RUN_FILE, asdict(description))


def _splits_table(plan: Plan) -> pa.Table:
    dataset = plan.dataset
    sealed = ~np.isin(np.arange(len(dataset)), searchable_items(plan.folds))
    columns = {
        "id": pa.array(dataset.ids),
        "patient": pa.array(dataset.patients),
        "site": pa.array(dataset.stated_sites),
        "label": pa.array(np.array(dataset.classes)[dataset.labels], mask=sealed),
        "marks": pa.array(item_marks(dataset)),
    }
    for number, fold in enumerate(plan.folds):
        parts = np.full(len(dataset), None)
        for part in SIDES:
            parts[getattr(fold, part)] = part
        columns[f"split_{number}"] = pa.array(parts, pa.string()).dictionary_encode()
    return pa.table(columns)


@contextmanager
def _storage(folder: Path) -> Iterator[optuna.storages.RDBStorage]:
    url = sqlite_uri(folder / STUDY_FILE)
    storage = optuna.storages.RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})
    try:
        yield storage
    except (StorageInternalError, OperationalError) as error:
        cause = getattr(error.__cause__, "orig", None) or getattr(error, "orig", error)
        raise OSError(f"{folder / STUDY_FILE} cannot be written ({cause}). Fix that, then resume.") from error
    finally:
        storage.remove_session()
        storage.engine.dispose()
