"""Who is in a dataset: each item's label, patient, site and sides, settled before any array is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .columns import ColumnOptions, choose_columns
from .errors import InputError, listing
from .findings import Findings
from .folds import SIDE_NAMES, ProvidedFold, assign_sides, fold_columns, folds_in_columns, read_folds
from .ids import IdIndex, tcga_patient, tcga_site
from .joins import combine_tables
from .labels import Annotation, annotate, select_classes
from .sources import Source
from .tables import Table, read_table


@dataclass(frozen=True)
class CohortOptions:
    labels: Sequence[Path] = ()
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    classes: Sequence[str] | None = None
    splits: Path | None = None
    drop_leaked: bool = False
    patient_pattern: str | None = None


@dataclass(frozen=True)
class Member:
    source: Source
    patient: str
    label: str | None = None
    site: str | None = None
    parts: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class Cohort:
    members: list[Member]
    classes: Sequence[str] = ()


def unlabelled_cohort(sources: Sequence[Source]) -> Cohort:
    return Cohort([Member(item, tcga_patient(item.id) or item.id, site=tcga_site(item.id)) for item in sources])


def plan_cohort(
    sources: Sequence[Source], options: CohortOptions, findings: Findings, own_table: Table | None = None
) -> Cohort:
    """Labels come from the user's tables, else from the source's `own_table`, else from class folders."""
    index = IdIndex({source.id: source.path for source in sources})
    folds: list[ProvidedFold] = []
    if options.splits:
        with findings.collecting():
            folds = read_folds(options.splits, options.columns, index)
    if table := _label_table(options, index) or own_table:
        findings.notes += table.notes
        columns = choose_columns(table, options.columns, index)
        annotations = annotate(table, columns, index, findings)
        if not options.splits:
            folds = folds_in_columns(table, columns.id, set(fold_columns(table)) - {columns.label})
    else:
        annotations = _folder_labels(sources, options.columns)
    annotations, classes = select_classes(annotations, options.classes, findings)
    kept = [source for source in sources if source.id in annotations]
    patients = _patients(kept, annotations, options.patient_pattern, findings)
    sites = _sites(annotations, patients, findings)
    sides = assign_sides(folds or _folder_folds(kept), index, patients, options.drop_leaked, findings)
    members = [
        Member(
            item,
            patients[item.id],
            annotations[item.id].label,
            sites[item.id],
            tuple(s.get(item.id) for s in sides),
        )
        for item in kept
    ]
    return Cohort(members, classes)


def _label_table(options: CohortOptions, index: IdIndex) -> Table | None:
    tables, reading = [], Findings()
    for path in options.labels:
        with reading.collecting():
            tables.append(read_table(path, options.columns.expects, index.exact))
    reading.raise_problems()
    return combine_tables(tables, options.columns) if tables else None


def _folder_labels(sources: Sequence[Source], columns: ColumnOptions) -> dict[str, Annotation]:
    """The class is the top folder that is not called train, val or test."""
    if named := [f"--{role}-column" for role, name in vars(columns).items() if name]:
        raise InputError(f"There is no table for {listing(named)} to apply to. Give it with --labels.")
    labels = {
        source.id: next((name for name in source.folders if name.casefold() not in SIDE_NAMES), None)
        for source in sources
    }
    if len(set(labels.values()) - {None}) < 2:
        raise InputError(
            f"Nothing gives the labels of {listing((source.place for source in sources), 2)}. Give a table "
            "with --labels, or the folder that holds one subfolder for each class."
        )
    return {item: Annotation(label) for item, label in labels.items()}


def _folder_folds(sources: Sequence[Source]) -> list[ProvidedFold]:
    members = [
        (source.path, sides[0])
        for source in sources
        if (sides := [SIDE_NAMES[key] for name in source.folders if (key := name.casefold()) in SIDE_NAMES])
    ]
    sides = {side for _, side in members}
    return [ProvidedFold("the train and test folders", members)] if "train" in sides and len(sides) > 1 else []


def _patients(
    sources: Sequence[Source], annotations: Mapping[str, Annotation], pattern: str | None, findings: Findings
) -> dict[str, str]:
    stated = {source.id: annotations[source.id].patient for source in sources}
    if pattern:
        stated = _patients_in_names(sources, pattern)
    known = {item: patient or tcga_patient(item) for item, patient in stated.items()}
    if known != stated:
        findings.notes.append("Patient ids come from TCGA barcodes.")
    unknown = [item for item, patient in known.items() if not patient]
    if 0 < len(unknown) < len(known):
        findings.notes.append(f"These items have no patient id, so each is its own patient: {listing(unknown, 3)}.")
    return {item: patient or item for item, patient in known.items()}


def _patients_in_names(sources: Sequence[Source], pattern: str) -> dict[str, str | None]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern} is not a regular expression: {error}.") from error
    patients: dict[str, str | None] = {}
    for source in sources:
        found = expression.search(source.path.rpartition("/")[2]) or expression.search(source.path)
        patients[source.id] = found and next(filter(None, found.groups()), found[0])
    if missed := [item for item, patient in patients.items() if not patient]:
        raise InputError(
            f"--patient-pattern {pattern} finds no patient in {listing(missed, 5)}. It must match every file "
            "name; join alternatives with |."
        )
    return patients


def _sites(
    annotations: Mapping[str, Annotation], patients: Mapping[str, str], findings: Findings
) -> dict[str, str | None]:
    sites = {item: entry.site for item, entry in annotations.items()}
    if not any(sites.values()):
        sites = {item: tcga_site(item) or tcga_site(patient) for item, patient in patients.items()}
        if all(sites.values()):
            findings.notes.append("Sites come from TCGA barcodes.")
    unknown = [item for item, site in sites.items() if not site]
    if 0 < len(unknown) < len(sites):
        findings.notes.append(f"Sites cannot be held out, because none is given for {listing(unknown, 3)}.")
    return sites
