"""Scoring a trained config and writing its folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_io.atomic_files import write_bytes, write_json, write_table
from ...data_io.csv_files import write_csv
from ...models.fitting import apply
from ...spaces.own_code import Code, code_hashes, code_of, keep_code
from ...spaces.yaml_file import dump_documents
from ..inference.final_folder import (
    CONFIG_FILE,
    FEATURES_FILE,
    FINAL_FORMAT,
    METRICS_FILE,
    PATIENT_PREDICTIONS_FILE,
    PREDICTIONS_FILE,
    SEEN_FILE,
)
from ..inference.inputs import describe_inputs
from ..inference.mlflow_model import mark_as_mlflow_model
from ..inference.model import MODEL_FOLDER, Card, FrozenModel
from ..inference.moments import FeatureMoments
from ..inference.rows import PredictionRow, level_of, probability_columns
from ..planning.seal_log import Use, times_scored
from ..planning.splits import searchable_items
from ..record.read import CODE_FOLDER
from ..stats.estimate import ece_floor
from ..stats.intervals import scores_with_intervals
from ..stats.predictions import Predictions
from ..versions import library_versions
from .ensemble import Refit

_ITEMS_EMBEDDED = 1024


def write_final(refit: Refit, folder: Path, scoring: Use | None = None) -> dict[str, Any]:
    """Returns the content of `metrics.json`. `scoring` is the seal's entry for its test score."""
    plan, origin = refit.plan, refit.plan.space.settings.origin
    code, seen = code_of([plan.space.recipe(refit.config)]), searchable_items(plan.folds)
    card = _card(refit, code)
    moments = FeatureMoments.of(plan.dataset, seen) if plan.dataset.kind == "bags" else None
    FrozenModel(card, [member.weights for member in refit.members[0]], moments).save(folder / MODEL_FOLDER)
    keep_code(folder / MODEL_FOLDER / CODE_FOLDER, code)
    mark_as_mlflow_model(folder / MODEL_FOLDER)
    metrics = _about(refit, card)
    # Its validation parts hold the test patients, whose scores must guide nobody.
    if not refit.for_deployment:
        validation, test = refit.validation(refit.seeds[0]), refit.test(refit.seeds)
        metrics |= _scores(refit, test)
        document = plan.space.document | ({"origin": origin.model_dump(mode="json")} if origin else {})
        write_bytes(folder / CONFIG_FILE, dump_documents(document).encode())
        parts = ({refit.test_name: test} if test else {}) | {"validation": validation}
        write_csv(folder / PREDICTIONS_FILE, _prediction_rows(refit, parts, by_patient=False))
        if plan.scoring.by_patient:
            write_csv(folder / PATIENT_PREDICTIONS_FILE, _prediction_rows(refit, parts, by_patient=True))
    if scoring:
        metrics |= {"test_scoring": scoring.key, "times_test_scored": times_scored(plan.dataset, plan.test_items)}
    write_json(folder / METRICS_FILE, metrics)
    write_table(folder / SEEN_FILE, plan.dataset.items.select(["id", "patient", "content_hash", "site"]).take(seen))
    write_table(folder / FEATURES_FILE, _features(refit))
    return metrics


def _card(refit: Refit, code: Sequence[Code]) -> Card:
    dataset, settings, recalibration = refit.plan.dataset, refit.plan.space.settings, refit.recalibration(refit.seeds)
    return Card(
        task=settings.task,
        config=refit.config,
        classes=list(dataset.classes),
        temperature=recalibration.temperature,
        inputs=describe_inputs(dataset),
        score_by=settings.evaluation.score_by,
        ece_bins=settings.evaluation.ece_bins,
        synthetic=dataset.synthetic,
        code=code_hashes(code),
        intercepts=recalibration.intercepts,
        positive=settings.positive,
        class_shares=refit.plan.scoring.rules.class_shares,
        patients_known=dataset.has_patients,
        target=dataset.target_name,
        for_deployment=refit.for_deployment,
    )


def _scores(refit: Refit, test: Predictions | None) -> dict[str, Any]:
    scoring, name = refit.plan.scoring, refit.test_name

    def scores(predictions: Predictions | None) -> dict[str, float] | None:
        return predictions and scoring.cases(predictions).summary().metrics

    by_seed = [
        {
            "seed": seed,
            "validation": scores(refit.validation(seed)),
            name: scores(refit.test([seed], recalibrated=scoring.recalibrates)),
        }
        for seed in refit.seeds
    ]
    metrics = {"validation": by_seed[0]["validation"]}
    if test:
        cases = scoring.cases(test)
        metrics[name], metrics[f"{name}_intervals"] = scores_with_intervals(cases)
        metrics |= {f"{name}_ece_floor": ece_floor(cases), f"{name}_patients": len(set(cases.patients))}
    return metrics | {"by_seed": by_seed}


def _about(refit: Refit, card: Card) -> dict[str, Any]:
    origin, searched = refit.origin, refit.plan.space.settings.origin
    return {
        "format_version": FINAL_FORMAT,
        **refit.plan.terms.as_json(),
        "target": card.target,
        "for_deployment": card.for_deployment,
        "threshold": card.threshold,
        "notes": refit.notes,
        "members": len(refit.members[0]),
        "temperature": card.temperature,
        "intercepts": list(card.intercepts),
        "objective": list(refit.plan.space.settings.objective),
        "trial": origin and origin.trial,
        "trial_validation": origin and origin.validation,
        "fingerprint": refit.plan.dataset.fingerprint,
        "dataset_version": refit.plan.dataset.version,
        "search_fingerprint": searched and searched.fingerprint,
        "synthetic": refit.plan.dataset.synthetic,
        "versions": library_versions(),
    }


def _prediction_rows(refit: Refit, parts: Mapping[str, Predictions], *, by_patient: bool) -> Iterator[PredictionRow]:
    dataset, scoring = refit.plan.dataset, replace(refit.plan.scoring, by_patient=by_patient)
    for part, predictions in parts.items():
        cases, items = scoring.cases(predictions), predictions.items[scoring.case_numbers(predictions)[0]]
        columns = probability_columns(cases.probabilities, cases.predicted, dataset.classes)
        for case, (item, probabilities) in enumerate(zip(items.tolist(), columns, strict=True)):
            row = {} if by_patient else {"id": dataset.ids[item]}
            row |= {
                "patient": str(dataset.patients[item]),
                "part": part,
                "split": None if part != "validation" and refit.folds_share_test else int(cases.splits[case]),
                "label": dataset.classes[dataset.labels[item]],
                **probabilities,
                "level": level_of(dataset, by_patient),
            }
            if cases.ranking is not None:
                row |= {f"raw_p_{name}": raw for name, raw in zip(dataset.classes, cases.ranking[case], strict=True)}
            yield row


def _features(refit: Refit) -> pa.Table:
    dataset, member = refit.plan.dataset, refit.members[0][0]
    items = np.sort(np.random.default_rng(0).permutation(refit.plan.folds[member.split].validation)[:_ITEMS_EMBEDDED])
    recipe = refit.plan.space.recipe(refit.config)
    embeddings = apply(recipe, member.weights, len(dataset.classes), dataset, items, "cpu", embed=True).embeddings
    embedding = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings[0].size)
    return pa.table({"label": np.array(dataset.classes)[dataset.labels[items]], "embedding": embedding})
