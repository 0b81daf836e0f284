"""A frozen model's predictions for new items."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ...data_io.csv_files import write_csv
from ...data_io.dataset import DESCRIPTION_FILE, Dataset
from ...data_io.errors import InputError
from ...data_io.import_log import ImportLog
from ...data_io.inputs import open_inputs
from ...data_io.progress import OnProgress
from ...data_io.slides.files import holds_slides
from ...data_io.slides.resolution import MppOption
from ..slides.extractor import OnSlide
from ..slides.inputs import SlideOptions, open_slides
from .final_folder import probability_columns
from .heatmaps.write import check_heatmaps, write_heatmaps
from .model import FrozenModel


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
    address: str | None = None,
    local: bool = False,
    on_progress: OnProgress | None = None,
    on_slide: OnSlide | None = None,
    on_note: Callable[[str], object] | None = None,
) -> list[dict[str, Any]]:
    """Class probabilities for a dataset, a folder of slides, feature files or images, or one such file.

    `model` is a rerun's folder. Returns a row per item, which `out` gets as CSV. Slides are extracted as the
    training slides were: `mpp` is as in `ingest_slides`, and `weights` says where the encoder's are now. Without
    `skip_bad`, a bad slide raises an InputError, but only after the others' results are written.
    `heatmaps` is a folder for pictures of where the model looked, and `slides` holds the scans behind features.
    """
    frozen, source, log = FrozenModel.load(model), Path(source).expanduser(), ImportLog()
    scans = Path(slides).expanduser() if slides else None
    with log.collecting():
        if out is not None:
            _check_replaceable(Path(out))
    with log.collecting():
        if heatmaps is not None:
            check_heatmaps(frozen, Path(heatmaps), Path(out) if out else None, scans)
        elif slides is not None:
            raise InputError("--slides gives the scans to draw heatmaps on. Add --heatmaps, or give them as INPUT.")
    log.raise_problems()
    options = SlideOptions(mpp, weights, address, local, skip_bad, on_slide)
    if not _gives_slides(frozen, source) and (weights or (mpp is not None and heatmaps is None)):
        raise InputError(f"{'--weights' if weights else '--mpp'} is for slides, and {source} holds none. Leave it out.")
    with _opened(frozen, source, options) as dataset:
        rows, notes = _rows(frozen, dataset, on_progress), []
        if out is not None:
            Path(out).parent.mkdir(parents=True, exist_ok=True)
            write_csv(Path(out), rows)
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
    return rows


def predict_rows(model: FrozenModel, source: Path | str) -> list[dict[str, Any]]:
    """For a model that is loaded already, and with no options."""
    source = Path(source).expanduser()
    with _opened(model, source, SlideOptions()) as dataset:
        if faults := _faults(dataset, source):
            raise InputError(*faults)
        return _rows(model, dataset, None)


def _opened(model: FrozenModel, source: Path, options: SlideOptions) -> AbstractContextManager[Dataset]:
    inputs = model.card.inputs
    if _gives_slides(model, source):
        return open_slides(source, inputs, options)
    decoding: dict[str, Any] = {key: inputs.get(key) for key in ("max_side", "white_level", "bag_per_patient")}
    return open_inputs(source, model.kind, skip_bad=options.skip_bad, on_progress=options.on_slide, **decoding)


def _gives_slides(model: FrozenModel, source: Path) -> bool:
    is_stored = (source / DESCRIPTION_FILE).is_file()
    return model.kind == "bags" and not is_stored and holds_slides(source, expected="extraction" in model.card.inputs)


def _rows(model: FrozenModel, dataset: Dataset, on_progress: OnProgress | None) -> list[dict[str, Any]]:
    columns = probability_columns(model.logits(dataset, on_progress), model.card.classes)
    return [{"id": name} | row for name, row in zip(dataset.ids, columns, strict=True)]


def _faults(dataset: Dataset, source: Path) -> list[str]:
    """The files that got no prediction. What a stored dataset left out was settled when it was made."""
    return [] if dataset.path == source.resolve() else [entry.detail for entry in dataset.skipped]


def _check_replaceable(out: Path) -> None:
    if out.exists() and not (out.is_file() and out.read_bytes().startswith(b"id,predicted,p_")):
        raise InputError(f"{out} exists and is not an earlier prediction. Choose another --out.")
