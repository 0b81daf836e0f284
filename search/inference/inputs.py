"""Whether new items were prepared as a model's training items were."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ...data_io.scales import describe_scale, magnifications_differ
from ..slides.settings import differences
from .moments import FeatureMoments

_EXTRACTION = (
    "encoder",
    "patch_size",
    "mpp",
    "magnification",
    "max_side",
    "white_level",
    "extraction",
    "bag_per_patient",
)
_REMEDY = "Prepare it the way the training data was."


def describe_inputs(dataset: Dataset) -> dict[str, Any]:
    known = {key: dataset.provenance[key] for key in _EXTRACTION if dataset.provenance.get(key) is not None}
    return known | ({"feature_dim": dataset.feature_dim} if dataset.kind == "bags" else {})


def check_inputs(trained: Mapping[str, Any], dataset: Dataset) -> None:
    """`trained` is what `describe_inputs` gave for the training data."""
    given = describe_inputs(dataset)
    ours, theirs = trained.get("extraction"), given.get("extraction")
    problems = [
        f"The model was trained with {key} {trained[key]!r}, and the input has {given[key]!r}. {_REMEDY}"
        for key in ("feature_dim", "encoder", "white_level", *(() if ours and theirs else ("patch_size", "mpp")))
        if key in given and key in trained and str(given[key]).lower() != str(trained[key]).lower()
    ]
    if not problems and ours and theirs and (changed := differences(ours, theirs)):
        problems.append(
            f"The model's training slides and the input were extracted differently: {'; '.join(changed)}. "
            "Ingest the slides as those were, or give `predict` the slide files."
        )
    if not problems and magnifications_differ(trained, given):
        problems.append(
            f"The model was trained at another magnification: {describe_scale(trained)}, against the input's "
            f"{describe_scale(given)}. {_REMEDY}"
        )
    if trained.get("bag_per_patient") and not (dataset.has_patients and len(set(dataset.patients)) == len(dataset)):
        holds = "has several slides of one" if dataset.has_patients else "does not say whose slides it holds"
        problems.append(
            f"The model takes one bag for each patient, and the input {holds}. Ingest it with --bag-per-patient and "
            "a --patient-column or --patient-pattern, and give that dataset."
        )
    if problems:
        raise InputError(*problems)


def check_moments(trained: Mapping[str, Any], moments: FeatureMoments | None, dataset: Dataset) -> None:
    """Where both sides name their encoder, the names have settled it."""
    if moments is None or (trained.get("encoder") and dataset.provenance.get("encoder")):
        return
    if mismatch := moments.mismatch(dataset, np.arange(len(dataset))):
        raise InputError(
            f"The input seems to be from another encoder than the model's training features: {mismatch}. {_REMEDY} "
            "If you are sure that it was, add --same-encoder."
        )
