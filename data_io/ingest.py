"""Making a dataset from the files that a user already has."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .bag_files import read_bag
from .cells import TABLE_SUFFIXES
from .cohort import CohortOptions, plan_cohort, unlabelled_cohort
from .columns import ColumnOptions
from .dataset import Dataset
from .errors import InputError
from .findings import Findings
from .folders import require_unused
from .image_files import DEFAULT_MAX_SIDE, on_one_scale, read_image
from .importer import Importer
from .long_table import read_long_table
from .progress import OnProgress
from .sources import Source, find_bags, find_images
from .tables import Table

Location = str | Path


def ingest_features(
    source: Location,
    out: Location,
    *,
    labels: Location | Sequence[Location] | None = (),
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    classes: str | Sequence[str] | None = None,
    splits: Location | None = None,
    drop_leaked: bool = False,
    skip_bad: bool = False,
    encoder: str | None = None,
    bag_per_patient: bool = False,
    synthetic: bool = False,
    on_progress: OnProgress | None = None,
) -> Dataset:
    """Store a folder of feature files, or one long table, as the new dataset `out`.

    `labels` is one table or several to join; without any, subfolders are the classes. `classes` selects and
    orders the labels. `splits` is a split table or a folder of them. `on_progress` receives (done, total).
    Raises one InputError that lists every problem, and then leaves nothing behind.
    """
    columns = ColumnOptions(id_column, label_column, patient_column, site_column)
    options = cohort_options(labels, columns, classes, splits, drop_leaked, bag_per_patient=bag_per_patient)
    findings, source = Findings(), _path(source)
    sources, own_table = [], None
    with findings.collecting():
        if source.is_file() and source.suffix.lower() in TABLE_SUFFIXES:
            own_columns = replace(columns, id=None) if options.labels else columns
            sources, own_table = read_long_table(source, own_columns, findings)
        else:
            sources = find_bags(source, read_bag, findings, [*options.labels, options.splits or source])
    importer = Importer(
        "bags",
        findings,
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
    labels: Location | Sequence[Location] | None = (),
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    site_column: str | None = None,
    classes: str | Sequence[str] | None = None,
    splits: Location | None = None,
    drop_leaked: bool = False,
    skip_bad: bool = False,
    patient_pattern: str | None = None,
    max_side: int | None = DEFAULT_MAX_SIDE,
    synthetic: bool = False,
    on_progress: OnProgress | None = None,
) -> Dataset:
    """Decode a folder of images into the new dataset `out`. Shared options are as in `ingest_features`.

    `patient_pattern` is a regular expression that finds the patient in a file name. Images with a side
    longer than `max_side` are scaled down to it; None or 0 keeps every pixel.
    """
    columns = ColumnOptions(id_column, label_column, patient_column, site_column)
    options = cohort_options(labels, columns, classes, splits, drop_leaked, patient_pattern)
    findings, sources = Findings(), []
    if patient_pattern and patient_column:
        findings.problems.append("--patient-pattern and --patient-column both give the patient. Keep one.")
    with findings.collecting():
        if max_side is not None and max_side < 0:
            raise InputError(f"--max-side {max_side} is negative. Give a length in pixels, or 0 for no limit.")
        sources = find_images(_path(source), partial(read_image, max_side=max_side), findings)
    sources, white_level = on_one_scale(sources)
    provenance = {"max_side": max_side or None, "white_level": white_level}
    importer = Importer("images", findings, provenance, skip_bad, on_progress=on_progress)
    return _ingest(importer, sources, options, _path(out), synthetic)


def _ingest(
    importer: Importer,
    sources: list[Source],
    options: CohortOptions,
    out: Path,
    synthetic: bool,
    own_table: Table | None = None,
) -> Dataset:
    findings = importer.findings
    with findings.collecting():
        require_unused(out)
    if not sources:
        findings.raise_problems()
    # If the labels cannot be settled, the files are still checked, so that one error tells of both.
    cohort = unlabelled_cohort(sources)
    with findings.collecting():
        cohort = plan_cohort(sources, options, findings, own_table)
    return importer.write(cohort, out, synthetic=synthetic)


def cohort_options(
    labels: Location | Sequence[Location] | None,
    columns: ColumnOptions,
    classes: str | Sequence[str] | None,
    splits: Location | None,
    drop_leaked: bool,
    patient_pattern: str | None = None,
    bag_per_patient: bool = False,
) -> CohortOptions:
    tables = [labels] if isinstance(labels, str | Path) else labels or ()
    return CohortOptions(
        labels=[_path(table) for table in tables],
        columns=columns,
        classes=next(csv.reader([classes], skipinitialspace=True)) or [""] if isinstance(classes, str) else classes,
        splits=_path(splits) if splits else None,
        drop_leaked=drop_leaked,
        patient_pattern=patient_pattern,
        bag_per_patient=bag_per_patient,
    )


def _path(location: Location) -> Path:
    return Path(location).expanduser()
