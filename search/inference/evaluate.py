"""Scoring a frozen model on another cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_io.classes import as_names, class_key
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, item_noun, listing
from ...data_io.ids import tcga_site
from ...data_io.progress import OnProgress
from ...data_io.table_file import read_arrow
from ..planning.patients import can_score_patients
from ..planning.seal_log import enter, patients_among, read_uses, scoring_of
from ..stats.estimate import ece_floor
from ..stats.intervals import scores_with_intervals
from ..stats.predictions import Predictions
from ..stats.scoring import Scoring
from ..terms import Terms
from .final_folder import SEEN_FILE
from .model import Card, FrozenModel


def evaluate(
    model: Path | str,
    data: Dataset | Path | str,
    *,
    target: str | None = None,
    classes: str | Sequence[str] | None = None,
    ids_collide: bool = False,
    same_encoder: bool = False,
    on_progress: OnProgress | None = None,
) -> dict[str, Any]:
    """Score a rerun's frozen model on another cohort: `metrics`, their 95% `intervals`, and `ece_floor`.

    `target` is by default the column with the name of the model's target, else the dataset's own target. `classes`
    keeps only those. Classes are matched by name. Items that the model has seen are refused, by content and by slide or
    patient id. `ids_collide` says that equal ids are a coincidence. `same_encoder` is as in `predict`.
    """
    frozen = FrozenModel.load(model, same_encoder=same_encoder)
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    column = target or (None if dataset.target else dataset.column_like(frozen.card.target))
    dataset = dataset.for_target(column, as_names(classes) if classes else None)
    position = {name.casefold(): index for index, name in enumerate(frozen.card.classes)}
    problems = [
        f"{dataset.path} has the class {name!r}, and the model knows only {', '.join(frozen.card.classes)}. "
        "Rename it in the label table, or name the others with --classes."
        for name in dataset.classes
        if name.casefold() not in position
    ]
    seen = _seen_items(Path(model))
    if problems := problems + _overlaps(seen, dataset, ids_collide):
        raise InputError(*problems)
    dataset.verify()
    labels = np.array([position[name.casefold()] for name in dataset.classes])[dataset.labels]
    terms, patients = _terms(frozen.card, dataset), np.unique(dataset.patients, return_inverse=True)[1]
    scoring = Scoring(labels, patients, terms.level == "patient", frozen.card.rules)
    cases = scoring.cases(Predictions.gather([(0, np.arange(len(dataset)), frozen.logits(dataset, on_progress))]))
    metrics, intervals = scores_with_intervals(cases)
    if (sealed := patients_among(dataset, (use.test for use in read_uses(dataset)))).any():
        enter(dataset, scoring_of(dataset, np.flatnonzero(sealed)))
    return terms.as_json() | {
        "target": dataset.target_name,
        "kind": dataset.kind,
        "items": len(dataset),
        "patients": len(set(dataset.patients)),
        "patients_from_training_sites": _from_training_sites(seen, dataset),
        "patients_of_unknown_site": len(set(dataset.patients) - set(dataset.patients[dataset.stated_sites != ""])),
        "synthetic": dataset.synthetic,
        "threshold": frozen.card.threshold,
        "metrics": metrics,
        "intervals": intervals,
        "ece_floor": ece_floor(cases),
    }


def _terms(card: Card, dataset: Dataset) -> Terms:
    """Patients are scored if they can be, unless the model's own were known and its slides were scored even so."""
    wants_slides = card.score_by == "slide" and card.patients_known
    level = "patient" if can_score_patients(dataset) and not wants_slides else "slide"
    return Terms(level, card.positive, dataset.has_patients, item_noun(dataset.kind))


def _seen_items(folder: Path) -> pa.Table:
    if not (folder / SEEN_FILE).exists():
        raise InputError(f"{folder} does not say what the model was trained on. Give the --out folder of the rerun.")
    return read_arrow(folder / SEEN_FILE)


def _from_training_sites(seen: pa.Table, dataset: Dataset) -> int | None:
    """None where either side names no site."""
    sites = seen["site"].to_pylist() if "site" in seen.column_names else map(tcga_site, seen["id"].to_pylist())
    trained_on = {class_key(site) for site in sites if site}
    if not trained_on or not any(dataset.stated_sites):
        return None
    return len(set(dataset.patients[[class_key(site) in trained_on for site in dataset.stated_sites]]))


def _overlaps(seen: pa.Table, dataset: Dataset, ids_collide: bool) -> list[str]:
    by_id = "If the ids merely collide, add --ids-collide."
    checks = {"content_hash": ("content", "")} | (
        {} if ids_collide else {"id": ("id", by_id), "patient": ("patient", by_id)}
    )
    problems, reported = [], set()
    for column, (what, remedy) in checks.items():
        known = set(seen[column].to_pylist())
        values = zip(dataset.ids, dataset.column(column), strict=True)
        if names := [name for name, value in values if value in known and name not in reported]:
            reported.update(names)
            problems.append(
                f"{len(names)} item(s) of {dataset.path} have the same {what} as one that trained the model, "
                f"such as {listing(names)}. Give a cohort without them. {remedy}".strip()
            )
    return problems
