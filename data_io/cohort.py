"""Who is in a dataset: each item's label, patient, site and sides, settled before any array is read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .cohort_options import CohortOptions
from .columns import choose_columns
from .errors import InputError, listing
from .folds import ProvidedFold, assign_sides, folds_of_label_table, read_folds
from .ids import IdIndex, tcga_patient, tcga_site
from .import_log import ImportLog
from .joins import combine_tables
from .labels import Annotation, annotate, select_classes
from .layout import folder_folds, folder_labels
from .long_table import with_own_columns
from .patient_hints import patient_like_columns
from .patients import known_patients, patients_in_names, pattern_matches
from .sources import Source
from .tables import Table, read_table


@dataclass(frozen=True)
class PlannedItem:
    source: Source
    patient: str
    label: str | None = None
    site: str | None = None
    parts: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class Cohort:
    members: list[PlannedItem]
    classes: Sequence[str] = ()
    provenance: dict[str, Any] = field(default_factory=dict)
    """What the dataset records of how these were settled."""


def unlabelled_cohort(sources: Sequence[Source], patient_pattern: str | None = None) -> Cohort:
    if patient_pattern:
        known = patients_in_names(sources, patient_pattern)
    else:
        known = {source.id: patient for source in sources if (patient := tcga_patient(source.path))}
    members = [PlannedItem(item, known.get(item.id, item.id), site=tcga_site(item.path)) for item in sources]
    return Cohort(members, provenance={"patients_known": len(known) == len(sources)})


def cohort_to_predict(sources: Sequence[Source], patient_pattern: str | None, bag_per_patient: bool) -> Cohort:
    cohort = unlabelled_cohort(sources, patient_pattern)
    if not bag_per_patient:
        return cohort
    if not cohort.provenance["patients_known"]:
        raise InputError(
            "The model takes one bag for each patient, and nothing says whose slides these are. Give "
            "--patient-pattern, which is '.+' if each file holds all of one patient's slides."
        )
    return replace(cohort, provenance=cohort.provenance | {"bag_per_patient": True})


def plan_cohort(
    sources: Sequence[Source], options: CohortOptions, log: ImportLog, own_table: Table | None = None
) -> Cohort:
    """Labels come from the user's tables, else from the source's `own_table`, else from class folders."""
    in_names = pattern_matches(sources, options.patient_pattern) if options.patient_pattern else None
    index = IdIndex({source.id: source.path for source in sources}, in_names)
    folds: list[ProvidedFold] = []
    if options.splits:
        with log.collecting():
            folds = read_folds(options.splits, options.columns, index)
    table, named, columns = label_table(options, index), options.columns, None
    if table and own_table:
        table, id_column = with_own_columns(table, own_table, named, index)
        named = replace(named, id=id_column)
    if table := table or own_table:
        log.notes += table.notes
        columns = choose_columns(table, named, index)
        annotations = annotate(table, columns, index, log)
        if not options.splits:
            folds = folds_of_label_table(table, columns, log)
    else:
        annotations = folder_labels(sources, named)
    annotations, classes = select_classes(annotations, options.classes, log)
    kept = [source for source in sources if source.id in annotations]
    known = _patients(kept, annotations, options, log)
    patients = {source.id: known.get(source.id, source.id) for source in kept}
    provenance: dict[str, Any] = {"patients_known": len(known) == len(kept), "classes_given": bool(options.classes)}
    if table and columns and len(known) < len(kept):
        used = (columns.patient, columns.site)
        provenance["patient_like_columns"] = patient_like_columns(table, columns.id, columns.label, used)
    sites = _sites(kept, annotations, patients, log)
    sides = assign_sides(folds or folder_folds(kept), index, patients, options.drop_leaked, log)
    members = [
        PlannedItem(
            item,
            patients[item.id],
            annotations[item.id].label,
            sites[item.id],
            tuple(s.get(item.id) for s in sides),
        )
        for item in kept
    ]
    return Cohort(members, classes, provenance)


def label_table(options: CohortOptions, index: IdIndex) -> Table | None:
    tables, reading = [], ImportLog()
    for path in options.labels:
        with reading.collecting():
            tables.append(read_table(path, options.columns.expects, index.by_file_name))
    reading.raise_problems()
    return combine_tables(tables, options.columns, index) if tables else None


def _patients(
    sources: Sequence[Source], annotations: Mapping[str, Annotation], options: CohortOptions, log: ImportLog
) -> dict[str, str]:
    """Of the items whose patient is known."""
    if options.patient_pattern and options.columns.patient:
        raise InputError("--patient-pattern and --patient-column both give the patient. Keep one.")
    if options.patient_pattern:
        known = patients_in_names(sources, options.patient_pattern)
    else:
        known = known_patients(sources, {source.id: annotations[source.id].patient for source in sources}, log)
    if options.bag_per_patient:
        if len(known) < len(sources):
            raise InputError(
                "--bag-per-patient needs every item's patient. Name their --patient-column or --patient-pattern."
            )
        labelled = Counter(patient for patient, _ in {(known[item], annotations[item].label) for item in known})
        if mixed := sorted(patient for patient, labels in labelled.items() if labels > 1):
            raise InputError(f"--bag-per-patient needs one label per patient, but {listing(mixed)} have several.")
    return known


def _sites(
    sources: Sequence[Source], annotations: Mapping[str, Annotation], patients: Mapping[str, str], log: ImportLog
) -> dict[str, str | None]:
    sites = {item: entry.site for item, entry in annotations.items()}
    if not any(sites.values()):
        sites = {source.id: tcga_site(source.path) or tcga_site(patients[source.id]) for source in sources}
        if all(sites.values()):
            log.notes.append("Sites come from TCGA barcodes.")
    unknown = [item for item, site in sites.items() if not site]
    if 0 < len(unknown) < len(sites):
        log.notes.append(f"No site is given for {listing(unknown, 3)}.")
    return sites
