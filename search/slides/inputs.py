"""New slides as a dataset, extracted as a model's training slides were."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from ...data_io.cohort import cohort_to_predict
from ...data_io.cohort_options import CohortOptions
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ...data_io.import_log import ImportLog
from ...data_io.importer import Importer
from ...data_io.slides.files import checked_slides
from ...data_io.slides.resolution import MppOption, given_mpps
from .cache import Cache
from .extractor import Extractor, OnSlide, with_encoder
from .settings import Extraction


@dataclass(frozen=True)
class SlideOptions:
    mpp: MppOption = None
    weights: Path | str | None = None
    address: str | None = None
    local: bool = False
    skip_bad: bool = False
    on_slide: OnSlide | None = None
    patient_pattern: str | None = None


@contextmanager
def open_slides(source: Path, inputs: dict[str, Any], options: SlideOptions) -> Iterator[Dataset]:
    """`inputs` is from the model's card. Bad slides are recorded as skipped, so the others get a prediction."""
    if "extraction" not in inputs:
        raise InputError(
            f"{source} holds slides, but the model was trained on imported features, and cannot repeat their "
            "extraction. Give features from the same tool, and the slides as --slides for --heatmaps."
        )
    moved = {"weights": str(Path(options.weights).expanduser())} if options.weights else {}
    try:
        settings = Extraction(**inputs["extraction"] | moved)
    except ValidationError as error:
        raise InputError("The model's slides were extracted by another version of histotune. Use that one.") from error
    sources = checked_slides(source, log := ImportLog())
    mpps = given_mpps(options.mpp, {slide.id: slide.path for slide in sources}, CohortOptions())
    # A wrong pattern should not wait for the extraction.
    joins = bool(inputs.get("bag_per_patient"))
    cohort = cohort_to_predict(sources, options.patient_pattern, joins)
    settings, trunk = with_encoder(settings)
    with TemporaryDirectory(prefix="histotune-") as scratch:
        cache = Cache(Path(scratch, "cache"), settings)
        extractor = Extractor(
            settings, trunk, cache, mpps, options.address, options.local, options.skip_bad, options.on_slide
        )
        extractor.run(sources)
        provenance = settings.provenance() | {"slides": str(source.absolute()), "remarks": extractor.notes()}
        importer = Importer(
            "bags", log, provenance, skip_bad=True, allow_copies=True, uniform=True, bag_per_patient=joins
        )
        yield importer.write(extractor.readable(cohort), Path(scratch, "inputs"))
