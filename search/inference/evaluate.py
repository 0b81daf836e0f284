"""Scoring a frozen model on another cohort."""

from pathlib import Path
from typing import Any

import numpy as np

from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, listing
from ...data_io.progress import OnProgress
from ...data_io.table_file import read_arrow
from ..stats.bootstrap import scores_with_intervals
from ..stats.estimate import ece_floor
from ..stats.predictions import Predictions, Scoring
from .final_folder import SEEN_FILE
from .model import FrozenModel


def evaluate(
    model: Path | str, data: Dataset | Path | str, *, ids_collide: bool = False, on_progress: OnProgress | None = None
) -> dict[str, Any]:
    """Score a rerun's frozen model on another cohort: `metrics`, their 95% `intervals`, and `ece_floor`.

    Classes are matched by name. Items that the model has seen are refused, by content and by slide or
    patient id. `ids_collide` says that equal ids are a coincidence.
    """
    frozen, dataset = FrozenModel.load(model), data if isinstance(data, Dataset) else Dataset(data)
    position = {name.casefold(): index for index, name in enumerate(frozen.card.classes)}
    problems = [
        f"{dataset.path} has the class {name!r}, and the model knows only {', '.join(frozen.card.classes)}. "
        "Rename it in the label table, or leave it out with --classes when ingesting."
        for name in dataset.classes
        if name.casefold() not in position
    ]
    if problems := problems + _overlaps(Path(model), dataset, ids_collide):
        raise InputError(*problems)
    dataset.verify()
    labels = np.array([position[name.casefold()] for name in dataset.classes])[dataset.labels]
    scoring = Scoring.of(labels, dataset.patients, frozen.card.score_by, frozen.card.ece_bins)
    cases = scoring.cases(Predictions.gather([(0, np.arange(len(dataset)), frozen.logits(dataset, on_progress))]))
    metrics, intervals = scores_with_intervals(cases)
    counts = {"items": len(dataset), "patients": len(set(dataset.patients)), "synthetic": dataset.synthetic}
    return counts | {"metrics": metrics, "intervals": intervals, "ece_floor": ece_floor(cases)}


def _overlaps(folder: Path, dataset: Dataset, ids_collide: bool) -> list[str]:
    if not (folder / SEEN_FILE).exists():
        raise InputError(f"{folder} does not say what the model was trained on. Give the --out folder of the rerun.")
    seen = read_arrow(folder / SEEN_FILE)
    by_id = "If the ids merely collide, add --ids-collide."
    checks = {"content_hash": ("content", "")} | (
        {} if ids_collide else {"id": ("id", by_id), "patient": ("patient", by_id)}
    )
    problems, reported = [], set()
    for column, (what, remedy) in checks.items():
        known = set(seen[column].to_pylist())
        values = zip(dataset.ids, dataset.items[column].to_pylist(), strict=True)
        if names := [name for name, value in values if value in known and name not in reported]:
            reported.update(names)
            problems.append(
                f"{len(names)} item(s) of {dataset.path} have the same {what} as one that trained the model, "
                f"such as {listing(names)}. Ingest the cohort without them. {remedy}".strip()
            )
    return problems
