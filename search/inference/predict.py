"""A frozen model's predictions for new items."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from ...data_io.csv_files import write_csv
from ...data_io.dataset import Dataset, is_dataset
from ...data_io.errors import InputError
from ...data_io.import_log import ImportLog
from ...data_io.inputs import open_inputs
from ...data_io.progress import OnProgress
from ...data_io.slides.files import holds_slides
from ...data_io.slides.resolution import MppOption
from ...models.scores import Floats
from ..slides.extractor import OnSlide
from ..slides.inputs import SlideOptions, open_slides
from ..stats.predictions import as_probabilities, mean_by_group
from .heatmaps.write import check_heatmaps, write_heatmaps
from .model import Card, FrozenModel
from .rows import PredictionRow, level_of


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str | None = None,
    *,
    heatmaps: Path | str | None = None,
    slides: Path | str | None = None,
    mpp: MppOption = None,
    weights: Path | str | None = None,
    skip_bad: bool = False,
    patient_pattern: str | None = None,
    same_encoder: bool = False,
    by_patient: bool = False,
    address: str | None = None,
    local: bool = False,
    on_progress: OnProgress | None = None,
    on_slide: OnSlide | None = None,
    on_note: Callable[[str], object] | None = None,
) -> list[dict[str, Any]]:
    """Class probabilities for a dataset, a folder of slides, feature files or images, or one such file.

    `model` is a rerun's folder. Returns a row per item, or with `by_patient` per patient. `out` gets the items as CSV,
    and where patients are known, a file beside it gets theirs. `patient_pattern` finds them in file names.
    `same_encoder` vouches for features that look like another encoder's. Slides are extracted as the
    training slides were: `mpp` is as in `ingest_slides`, and `weights` says where the encoder's are now. Without
    `skip_bad`, a bad slide raises an InputError, but only after the others' results are written.
    `heatmaps` is a folder for pictures of where the model looked, and `slides` holds the scans behind features.
    """
    frozen, source, log = FrozenModel.load(model, same_encoder=same_encoder), Path(source).expanduser(), ImportLog()
    scans = Path(slides).expanduser() if slides else None
    with log.collecting():
        if out is not None:
            _check_replaceable(Path(out), b"id,predicted,p_")
            _check_replaceable(patients_file(Path(out)), b"patient,predicted,p_")
    with log.collecting():
        if heatmaps is not None:
            check_heatmaps(frozen, Path(heatmaps), Path(out) if out else None, scans)
        elif slides is not None:
            raise InputError("--slides gives the scans to draw heatmaps on. Add --heatmaps, or give them as INPUT.")
    log.raise_problems()
    options = SlideOptions(mpp, weights, address, local, skip_bad, on_slide, patient_pattern)
    if not _gives_slides(frozen, source) and (weights or (mpp is not None and heatmaps is None)):
        raise InputError(f"{'--weights' if weights else '--mpp'} is for slides, and {source} holds none. Leave it out.")
    with _opened(frozen, source, options) as dataset:
        if by_patient and not dataset.has_patients:
            raise InputError(
                f"Nothing says whose slides {source} holds. Give a patient_pattern, or leave out by_patient."
            )
        probabilities, notes = as_probabilities(frozen.logits(dataset, on_progress)), []
        rows, of_patients = (
            _item_rows(frozen.card, dataset, probabilities),
            _patient_rows(frozen.card, dataset, probabilities),
        )
        if out is not None:
            Path(out).parent.mkdir(parents=True, exist_ok=True)
            write_csv(Path(out), rows)
            # An earlier prediction's patients must not stay beside these items.
            patients_file(Path(out)).unlink(missing_ok=True)
            if of_patients:
                write_csv(patients_file(Path(out)), of_patients)
        if heatmaps is not None:
            notes += write_heatmaps(frozen, dataset, rows, Path(heatmaps), scans, options)
        faults = _faults(dataset, source)
        if skip_bad:
            notes += faults
        if on_note:
            for note in dataset.provenance.get("remarks", []) + notes:
                on_note(note)
    if faults and not skip_bad:
        written = f" The other predictions are in {out}." if out else ""
        raise InputError(*(f"{fault} Replace it, or leave it out with --skip-bad.{written}" for fault in faults))
    return of_patients if by_patient else rows


def patients_file(out: Path) -> Path:
    return out.with_name(f"{out.stem}-patients{out.suffix}")


def predict_rows(model: FrozenModel, source: Path | str) -> list[dict[str, Any]]:
    """For a model that is loaded already, and with no options."""
    source = Path(source).expanduser()
    with _opened(model, source, SlideOptions()) as dataset:
        if faults := _faults(dataset, source):
            raise InputError(*faults)
        return _item_rows(model.card, dataset, as_probabilities(model.logits(dataset)))


def _opened(model: FrozenModel, source: Path, options: SlideOptions) -> AbstractContextManager[Dataset]:
    inputs = model.card.inputs
    if _gives_slides(model, source):
        return open_slides(source, inputs, options)
    decoding: dict[str, Any] = {key: inputs.get(key) for key in ("max_side", "white_level", "bag_per_patient")}
    return open_inputs(
        source,
        model.kind,
        skip_bad=options.skip_bad,
        patient_pattern=options.patient_pattern,
        on_progress=options.on_slide,
        **decoding,
    )


def _gives_slides(model: FrozenModel, source: Path) -> bool:
    return (
        model.kind == "bags"
        and not is_dataset(source)
        and holds_slides(source, expected="extraction" in model.card.inputs)
    )


def _item_rows(card: Card, dataset: Dataset, probabilities: Floats) -> list[PredictionRow]:
    columns, level = card.columns(probabilities), level_of(dataset, by_patient=False)
    patients = [{"patient": patient} if dataset.has_patients else {} for patient in dataset.patients.tolist()]
    return [
        {"id": name} | row | patient | {"level": level}
        for name, row, patient in zip(dataset.ids, columns, patients, strict=True)
    ]


def _patient_rows(card: Card, dataset: Dataset, probabilities: Floats) -> list[PredictionRow]:
    """The mean over each patient's items, as in scoring. Empty unless patients are known."""
    if not dataset.has_patients:
        return []
    patients, patient_of, items = np.unique(dataset.patients, return_inverse=True, return_counts=True)
    columns = card.columns(mean_by_group(probabilities, patient_of))
    return [
        {"patient": patient} | row | {"items": count, "level": "patient"}
        for patient, row, count in zip(patients.tolist(), columns, items.tolist(), strict=True)
    ]


def _faults(dataset: Dataset, source: Path) -> list[str]:
    """The files that got no prediction. What a stored dataset left out was settled when it was made."""
    return [] if is_dataset(source) else [entry.detail for entry in dataset.skipped]


def _check_replaceable(out: Path, start: bytes) -> None:
    if out.exists() and not (out.is_file() and out.read_bytes().startswith(start)):
        raise InputError(f"{out} exists and is not an earlier prediction. Choose another --out.")
