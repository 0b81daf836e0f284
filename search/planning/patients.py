"""Refusing to split a cohort whose patients are unknown, and deciding whether patients or slides are scored."""

from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, listing
from ...data_io.ids import divided_tcga_patients
from ...data_io.patient_hints import unknown_patients


def require_patients(dataset: Dataset, group_by: str) -> None:
    """One patient's slides on both sides of a split can turn an AUC of 0.5 into 0.87."""
    if divided := divided_tcga_patients(dataset.ids, dataset.patients.tolist()):
        raise InputError(
            f"{dataset.path} gives several patients for {listing(divided, 5)}, although a TCGA barcode names one. "
            "Run `histotune update` on it with --patient-pattern 'TCGA-..-....'."
        )
    # A patient's slides are all at one site, so holding out sites keeps them together too.
    if not dataset.has_patients and group_by == "patient":
        raise InputError(unknown_patients(dataset))


def can_score_patients(dataset: Dataset) -> bool:
    """Whether patients are known, and each has one label."""
    labelled = set(zip(dataset.patients, dataset.labels, strict=True))
    return dataset.has_patients and len(labelled) == len(set(dataset.patients))


def resolve_score_by(dataset: Dataset, score_by: str) -> str:
    if score_by == "patient" and not dataset.has_patients:
        raise InputError(f"evaluation.score_by is patient, and {dataset.path} names no patients. Remove the setting.")
    if score_by == "auto":
        return "patient" if can_score_patients(dataset) else "slide"
    return score_by
