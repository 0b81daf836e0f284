"""Making a dataset from the files that a user already has."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from .bag_files import read_bag
from .cells import TABLE_SUFFIXES, Frame, table_source
from .changes import changes_from, in_words
from .cohort import Cohort, plan_cohort, unlabelled_cohort
from .cohort_options import CohortKeywords, CohortOptions, GivenTable, Location
from .dataset import Dataset, is_dataset
from .errors import InputError
from .folders import require_unused
from .image_files import DEFAULT_MAX_SIDE, on_one_scale, read_image
from .import_log import ImportLog
from .importer import Importer
from .long_table import read_long_table
from .progress import OnProgress
from .revision import planned_rows
from .sources import Source, find_bags, find_images
from .tables import Table
from .writer import Item, ItemRow, coordinate_frame


def ingest_features(
    source: GivenTable,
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
    Raises one InputError that lists every problem, and then leaves nothing behind. If `out` was already made from
    the same input, it is returned as it is.
    """
    options = CohortOptions.of(cohort_keywords, bag_per_patient=bag_per_patient)
    log, sources, own_table = ImportLog(), [], None
    with log.collecting():
        sources, own_table = feature_sources(source, options, log)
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
    log, sources, white_level = ImportLog(), [], None
    with log.collecting():
        if max_side is not None and max_side < 0:
            raise InputError(f"--max-side {max_side} is negative. Give a length in pixels, or 0 for no limit.")
        sources, white_level = image_sources(source, max_side)
    provenance = {"max_side": max_side or None, "white_level": white_level}
    importer = Importer("images", log, provenance, skip_bad, on_progress=on_progress)
    return _ingest(importer, sources, options, _path(out), synthetic)


def feature_sources(source: GivenTable, options: CohortOptions, log: ImportLog) -> tuple[list[Source], Table | None]:
    """The bags, and a long table's own columns."""
    found = table_source(source)
    if isinstance(found, Frame) or (found.is_file() and found.suffix.lower() in TABLE_SUFFIXES):
        return read_long_table(found, replace(options.columns, id=None) if options.labels else options.columns, log)
    return find_bags(found, read_bag, [*options.labels, options.splits]), None


def image_sources(
    source: GivenTable, max_side: int | None, white_level: int | None = None, *, paths_as_ids: bool = False
) -> tuple[list[Source], int | None]:
    """The images, and the 16-bit value that is read as white."""
    if isinstance(folder := table_source(source), Frame):
        raise InputError("Images come from files. Give their folder, and the DataFrame as `labels`.")
    return on_one_scale(
        find_images(folder, partial(read_image, max_side=max_side), paths_as_ids=paths_as_ids), white_level
    )


def _ingest(
    importer: Importer,
    sources: list[Source],
    options: CohortOptions,
    out: Path,
    synthetic: bool,
    own_table: Table | None = None,
) -> Dataset:
    log = importer.log
    if is_dataset(out):
        log.raise_problems()
        return _made_earlier(Dataset(out), plan_cohort(sources, options, log, own_table), importer)
    with log.collecting():
        require_unused(out)
    if not sources:
        log.raise_problems()
    # If the labels cannot be settled, the files are still checked, so that one error tells of both.
    cohort = unlabelled_cohort(sources)
    with log.collecting():
        cohort = plan_cohort(sources, options, log, own_table)
    return importer.write(cohort, out, synthetic=synthetic)


def _made_earlier(dataset: Dataset, cohort: Cohort, importer: Importer) -> Dataset:
    """The dataset, if this input gives its first version or its latest. Anything else is refused."""

    def refusal(differences: list[str]) -> InputError:
        return InputError(
            f"{dataset.path} already exists, and this input differs from it:\n"
            + "".join(f"  {line}\n" for line in differences)
            + f"Correct or add to it with `histotune update {dataset.path}`, or give another --out."
        )

    first = Dataset(dataset.path, 1)
    contents = set(first.content_hashes)

    def only_if_once_stored(item: Item) -> ItemRow:
        if item.content_hash not in contents:
            raise refusal([f"It does not hold this {item.id}."])
        return {"coordinates": coordinate_frame(item)}

    given = {key: value for key, value in importer.provenance.items() if value or key != "encoder"}
    if dataset.kind != importer.kind or any(dataset.provenance.get(key) != value for key, value in given.items()):
        raise refusal(["It was made with other options."])
    rows = planned_rows(dataset, cohort, importer, only_if_once_stored)
    if (changes := changes_from(dataset, rows, cohort)) and changes_from(first, rows, cohort):
        raise refusal(in_words(changes, dataset))
    return dataset


def _path(location: Location) -> Path:
    return Path(location).expanduser()
