"""Making a dataset from the files that a user already has."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from .bag_files import read_bag
from .cells import TABLE_SUFFIXES
from .cohort import plan_cohort, unlabelled_cohort
from .cohort_options import CohortKeywords, CohortOptions, Location
from .dataset import Dataset
from .errors import InputError
from .folders import require_unused
from .image_files import DEFAULT_MAX_SIDE, on_one_scale, read_image
from .import_log import ImportLog
from .importer import Importer
from .long_table import read_long_table
from .progress import OnProgress
from .sources import Source, find_bags, find_images
from .tables import Table


def ingest_features(
    source: Location,
    out: Location,
    *,
    skip_bad: bool = False,
    encoder: str | None = None,
    bag_per_patient: bool = False,
    synthetic: bool = False,
    on_progress: OnProgress | None = None,
    **cohort_keywords: Unpack[CohortKeywords],
) -> Dataset:
    """Store a folder of feature files, or one long table, as the new dataset `out`.

    `labels`, `classes` and the other keywords are those of `CohortKeywords`. `on_progress` receives (done, total).
    Raises one InputError that lists every problem, and then leaves nothing behind.
    """
    options = CohortOptions.of(cohort_keywords, bag_per_patient=bag_per_patient)
    log, source = ImportLog(), _path(source)
    sources, own_table = [], None
    with log.collecting():
        if source.is_file() and source.suffix.lower() in TABLE_SUFFIXES:
            own_columns = replace(options.columns, id=None) if options.labels else options.columns
            sources, own_table = read_long_table(source, own_columns, log)
        else:
            sources = find_bags(source, read_bag, log, [*options.labels, options.splits or source])
    importer = Importer(
        "bags",
        log,
        {"encoder": encoder, "bag_per_patient": bag_per_patient or None},
        skip_bad,
        on_progress=on_progress,
        bag_per_patient=bag_per_patient,
    )
    return _ingest(importer, sources, options, _path(out), synthetic, own_table)


def ingest_images(
    source: Location,
    out: Location,
    *,
    skip_bad: bool = False,
    max_side: int | None = DEFAULT_MAX_SIDE,
    synthetic: bool = False,
    on_progress: OnProgress | None = None,
    **cohort_keywords: Unpack[CohortKeywords],
) -> Dataset:
    """Decode a folder of images into the new dataset `out`. Shared options are as in `ingest_features`.

    Images with a side longer than `max_side` are scaled down to it; None or 0 keeps every pixel.
    """
    options = CohortOptions.of(cohort_keywords)
    log, sources = ImportLog(), []
    with log.collecting():
        if max_side is not None and max_side < 0:
            raise InputError(f"--max-side {max_side} is negative. Give a length in pixels, or 0 for no limit.")
        sources = find_images(_path(source), partial(read_image, max_side=max_side), log)
    sources, white_level = on_one_scale(sources)
    provenance = {"max_side": max_side or None, "white_level": white_level}
    importer = Importer("images", log, provenance, skip_bad, on_progress=on_progress)
    return _ingest(importer, sources, options, _path(out), synthetic)


def _ingest(
    importer: Importer,
    sources: list[Source],
    options: CohortOptions,
    out: Path,
    synthetic: bool,
    own_table: Table | None = None,
) -> Dataset:
    log = importer.log
    with log.collecting():
        require_unused(out)
    if not sources:
        log.raise_problems()
    # If the labels cannot be settled, the files are still checked, so that one error tells of both.
    cohort = unlabelled_cohort(sources)
    with log.collecting():
        cohort = plan_cohort(sources, options, log, own_table)
    return importer.write(cohort, out, synthetic=synthetic)


def _path(location: Location) -> Path:
    return Path(location).expanduser()
