"""Scoring a trained config and writing its folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_io.atomic_files import write_bytes, write_json, write_table
from ...data_io.csv_files import write_csv
from ...models.fitting import apply
from ...spaces.own_code import code_hashes, code_of, keep_code
from ...spaces.yaml_file import dump_documents
from ..inference.final_folder import (
    CONFIG_FILE,
    FEATURES_FILE,
    FINAL_FORMAT,
    METRICS_FILE,
    PREDICTIONS_FILE,
    SEEN_FILE,
    probability_columns,
)
from ..inference.mlflow_model import mark_as_mlflow_model
from ..inference.model import MODEL_FOLDER, Card, FrozenModel, describe_inputs
from ..planning.splits import searchable_items
from ..record.read import CODE_FOLDER
from ..stats.bootstrap import scores_with_intervals
from ..stats.estimate import ece_floor
from ..stats.predictions import Predictions
from ..versions import library_versions
from .ensemble import Refit

_ITEMS_EMBEDDED = 1024


def write_final(refit: Refit, folder: Path) -> dict[str, Any]:
    """Returns the content of `metrics.json`."""
    dataset, settings = refit.plan.dataset, refit.plan.space.settings
    code = code_of([refit.plan.space.recipe(refit.config)])
    card = Card(
        task=settings.task,
        config=refit.config,
        classes=list(dataset.classes),
        temperature=refit.temperature(refit.seeds),
        inputs=describe_inputs(dataset),
        score_by=settings.evaluation.score_by,
        ece_bins=settings.evaluation.ece_bins,
        synthetic=dataset.synthetic,
        code=code_hashes(code),
    )
    FrozenModel(card, [member.weights for member in refit.members[0]]).save(folder / MODEL_FOLDER)
    keep_code(folder / MODEL_FOLDER / CODE_FOLDER, code)
    mark_as_mlflow_model(folder / MODEL_FOLDER)
    metrics = _metrics(refit)
    write_json(folder / METRICS_FILE, metrics)
    write_csv(folder / PREDICTIONS_FILE, _prediction_rows(refit))
    origin = {"origin": settings.origin.model_dump(mode="json")} if settings.origin else {}
    write_bytes(folder / CONFIG_FILE, dump_documents(refit.plan.space.document | origin).encode())
    seen = dataset.items.select(["id", "patient", "content_hash"]).take(searchable_items(refit.plan.folds))
    write_table(folder / SEEN_FILE, seen)
    write_table(folder / FEATURES_FILE, _features(refit))
    return metrics


def _metrics(refit: Refit) -> dict[str, Any]:
    scoring, origin = refit.plan.scoring, refit.origin

    def scores(predictions: Predictions | None) -> dict[str, float] | None:
        return predictions and scoring.cases(predictions).summary().metrics

    by_seed = [
        {
            "seed": seed,
            "validation": scores(refit.validation([seed])),
            "test": scores(refit.test([seed], scaled=False)),
        }
        for seed in refit.seeds
    ]
    metrics = {"format_version": FINAL_FORMAT, "validation": by_seed[0]["validation"]}
    if test := refit.test(refit.seeds, scaled=True):
        cases = scoring.cases(test)
        metrics["test"], metrics["test_intervals"] = scores_with_intervals(cases)
        metrics |= {"test_ece_floor": ece_floor(cases), "test_patients": len(set(cases.patients))}
    return metrics | {
        "notes": refit.notes,
        "by_seed": by_seed,
        "members": len(refit.members[0]),
        "temperature": refit.temperature(refit.seeds),
        "objective": list(refit.plan.space.settings.objective),
        "trial": origin and origin.trial,
        "trial_validation": origin and origin.validation,
        "fingerprint": refit.plan.dataset.fingerprint,
        "synthetic": refit.plan.dataset.synthetic,
        "versions": library_versions(),
    }


def _prediction_rows(refit: Refit) -> Iterator[dict[str, Any]]:
    dataset = refit.plan.dataset
    for part, predictions in {
        "test": refit.test(refit.seeds, scaled=True),
        "validation": refit.validation(refit.seeds),
    }.items():
        if predictions is None:
            continue
        columns = probability_columns(predictions.logits, dataset.classes)
        for split, item, probabilities in zip(predictions.splits, predictions.items, columns, strict=True):
            yield {
                "id": dataset.ids[item],
                "patient": str(dataset.patients[item]),
                "part": part,
                "split": None if part == "test" and refit.folds_share_test else int(split),
                "label": dataset.classes[dataset.labels[item]],
            } | probabilities


def _features(refit: Refit) -> pa.Table:
    dataset, member = refit.plan.dataset, refit.members[0][0]
    items = np.sort(np.random.default_rng(0).permutation(refit.plan.folds[member.split].validation)[:_ITEMS_EMBEDDED])
    recipe = refit.plan.space.recipe(refit.config)
    embeddings = apply(recipe, member.weights, len(dataset.classes), dataset, items, "cpu", embed=True).embeddings
    embedding = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings[0].size)
    return pa.table({"label": np.array(dataset.classes)[dataset.labels[items]], "embedding": embedding})
