"""Who is in a dataset: each item's values, patient, site and sides, settled before any array is read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .classes import DISAGREEMENT, as_classes, class_key, spellings
from .cohort_options import CohortOptions
from .errors import InputError, listing
from .folds import ProvidedFold, assign_sides, continued, read_folds
from .ids import IdIndex, patient_key, tcga_patient, tcga_site
from .import_log import ImportLog, Skipped
from .labels import Annotation
from .layout import folder_folds
from .patients import known_patients, patients_in_names, pattern_matches
from .rules import CohortRules
from .sources import Source
from .statements import read_statements
from .stored_cohort import StoredCohort
from .tables import Table


@dataclass(frozen=True)
class PlannedItem:
    source: Source
    patient: str
    label: str | None = None
    site: str | None = None
    parts: tuple[str | None, ...] = ()
    values: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Cohort:
    members: list[PlannedItem]
    classes: Sequence[str] = ()
    provenance: dict[str, Any] = field(default_factory=dict)
    """What the dataset records of how these were settled."""
    rules: CohortRules = field(default_factory=CohortRules)
    waiting: dict[str, Annotation] = field(default_factory=dict)


def unlabelled_cohort(sources: Sequence[Source], patient_pattern: str | None = None) -> Cohort:
    if patient_pattern:
        known = patients_in_names(sources, patient_pattern)
    else:
        known = {source.id: patient for source in sources if (patient := tcga_patient(source.path))}
    members = [PlannedItem(item, known.get(item.id, item.id), site=tcga_site(item.path)) for item in sources]
    provenance = {"patients_known": len(known) == len(sources)}
    return Cohort(members, provenance=provenance, rules=CohortRules(patient_pattern=patient_pattern))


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
    sources: Sequence[Source],
    options: CohortOptions,
    log: ImportLog,
    own_table: Table | None = None,
    stored: StoredCohort | None = None,
) -> Cohort:
    """`own_table` is a long table's. What `stored` says of the sources holds wherever nothing else is said now."""
    stored = stored or StoredCohort()
    if options.patient_pattern and options.columns.patient:
        raise InputError("--patient-pattern and --patient-column both give the patient. Keep one.")
    is_pattern_recalled = not options.patient_pattern
    pattern = options.patient_pattern or (None if options.columns.patient else stored.rules.patient_pattern)
    options = replace(options, patient_pattern=pattern, drop_leaked=options.drop_leaked or stored.rules.drop_leaked)
    so_far = {item: entry.patient for item, entry in stored.annotations.items() if entry.patient}
    index = IdIndex({one.id: one.path for one in sources}, pattern_matches(sources, pattern) if pattern else so_far)
    folds: list[ProvidedFold] = []
    if options.splits:
        with log.collecting():
            folds = read_folds(options.splits, options.columns, index)
    stated = read_statements(sources, options, index, log, own_table, stored)
    annotations = stated.annotations
    labels, classes, rules = _labels(annotations, stated.rules, options.classes, stored, log)
    kept = [source for source in sources if source.id in labels]
    known = _patients(kept, annotations, pattern, log)
    if pattern and is_pattern_recalled and not stored.rules.roles.get("patient"):
        _require_agreement(annotations, known, pattern)
        rules = replace(rules, roles={role: name for role, name in rules.roles.items() if role != "patient"})
    if options.bag_per_patient:
        kept = _slides_to_join(kept, known, labels, stored, log)
    patients = {source.id: known.get(source.id, source.id) for source in kept}
    provenance: dict[str, Any] = {"patients_known": all(source.id in known for source in kept)}
    if not provenance["patients_known"] and (hints := stated.patient_like_columns()):
        provenance["patient_like_columns"] = hints
    sites = _sites(kept, annotations, patients, log)
    if not folds:
        new = [source for source in kept if source.id not in stored.sources or stored.has_moved(source)]
        in_folders = folder_folds(new, any_side=bool(stored.folds)) if len(stored.folds) < 2 else []
        folds = continued(stored.folds, stated.folds or in_folders, index)
    sides = assign_sides(folds, index, patients, options.drop_leaked, log)
    test_sites = _named_sites(rules.test_sites if options.test_sites is None else options.test_sites, sites)
    if test_sites and any("test" in fold.values() for fold in sides):
        raise InputError("--test-sites and the provided splits both give a test part. Keep one.")
    empty = dict.fromkeys(rules.columns)
    members = [
        PlannedItem(
            *(item, patients[item.id], labels[item.id], sites[item.id]),
            tuple(fold.get(item.id) for fold in sides),
            {**empty, **annotations[item.id].values},
        )
        for item in kept
    ]
    rules = replace(rules, patient_pattern=pattern, drop_leaked=options.drop_leaked, test_sites=test_sites)
    return Cohort(members, classes, provenance, rules, stated.waiting)


def _labels(
    annotations: Mapping[str, Annotation],
    rules: CohortRules,
    named: Sequence[str] | None,
    stored: StoredCohort,
    log: ImportLog,
) -> tuple[dict[str, str | None], list[str], CohortRules]:
    """The default target's label of each item that is stored, its classes, and the rules with the choice of those."""
    target = rules.target
    if target is None:
        if named:
            raise InputError(f"--classes needs a --label-column to choose from: {listing(rules.columns, 20)}.")
        return dict.fromkeys(annotations), [], rules
    values = {item: entry.values.get(target) for item, entry in annotations.items()}
    if doubtful := [item for item, value in values.items() if value and DISAGREEMENT in value]:
        log.raise_problems()
        raise InputError(f"The table gives more than one {target} for {listing(doubtful)}. Correct the table.")
    present = {class_key(value) for value in values.values() if value}
    wanted = named or [name for name in rules.classes.get(target, ()) if class_key(name) in present]
    found, classes = as_classes(target, list(values.values()), wanted, "--label-column")
    labels = dict(zip(values, found, strict=True))
    if len(rules.columns) == 1:
        # No other target could want these items.
        for item in [
            item for item, value in values.items() if value and not labels[item] and item not in stored.sources
        ]:
            log.skipped.append(Skipped(item, "not in --classes", values[item] or ""))
            del labels[item]
    if len(classes) == 1:
        log.notes.append(f"Every item has the label {classes[0]}, and a search needs two classes.")
    return labels, classes, replace(rules, classes=rules.classes | {target: classes}) if named else rules


def _patients(
    sources: Sequence[Source], annotations: Mapping[str, Annotation], pattern: str | None, log: ImportLog
) -> dict[str, str]:
    """Of the items whose patient is known."""
    if pattern:
        return patients_in_names(sources, pattern)
    return known_patients(sources, {source.id: annotations[source.id].patient for source in sources}, log)


def _require_agreement(annotations: Mapping[str, Annotation], in_names: Mapping[str, str], pattern: str) -> None:
    """A corrected patient must not be passed over."""
    if others := [
        item
        for item, patient in in_names.items()
        if patient_key(annotations[item].patient or patient) != patient_key(patient)
    ]:
        raise InputError(
            f"The table gives other patients for {listing(others, 5)} than the dataset's --patient-pattern {pattern}. "
            "Name its --patient-column to go by the table, or repeat the pattern to go by the file names."
        )


def _slides_to_join(
    sources: Sequence[Source],
    patients: Mapping[str, str],
    labels: Mapping[str, str | None],
    stored: StoredCohort,
    log: ImportLog,
) -> list[Source]:
    """A slide without the label may be normal tissue, so it is not newly joined to slides that have one."""
    if len(patients) < len(sources):
        raise InputError(
            "--bag-per-patient needs every item's patient. Name their --patient-column or --patient-pattern."
        )
    labelled = Counter(patient for patient, label in {(patients[item], labels[item]) for item in patients} if label)
    if mixed := sorted(patient for patient, count in labelled.items() if count > 1):
        raise InputError(f"--bag-per-patient needs one label per patient, but {listing(mixed)} have several.")
    apart = {
        item for item, patient in patients.items() if labelled[patient] and not labels[item]
    } - stored.annotations.keys()
    log.skipped += [Skipped(item, "no label") for item in apart]
    return [source for source in sources if source.id not in apart]


def _sites(
    sources: Sequence[Source], annotations: Mapping[str, Annotation], patients: Mapping[str, str], log: ImportLog
) -> dict[str, str | None]:
    spelt = spellings(annotations[source.id].site for source in sources)
    sites = {source.id: spelt.get(annotations[source.id].site) for source in sources}
    if not all(sites.values()):
        coded = {source.id: tcga_site(source.path) or tcga_site(patients[source.id]) for source in sources}
        # Barcodes fill the gaps of a column only if it calls hospitals by them too.
        if not spelt or any(site and site == coded[item] for item, site in sites.items()):
            sites = {item: site or coded[item] for item, site in sites.items()}
        if not spelt and all(sites.values()):
            log.notes.append("Sites come from TCGA barcodes.")
    unknown = [item for item, site in sites.items() if not site]
    if 0 < len(unknown) < len(sites):
        log.notes.append(f"No site is given for {listing(unknown, 3)}.")
    return sites


def _named_sites(named: Sequence[str], sites: Mapping[str, str | None]) -> list[str]:
    present = {class_key(site): site for site in sites.values() if site}
    if unknown := [name for name in named if class_key(name) not in present]:
        others = (
            f"Give --test-sites some of {listing(sorted(present.values()), 20)}."
            if present
            else "Name their --site-column."
        )
        raise InputError(f"The test part is to be {listing(unknown)}, and no item is from there. {others}")
    chosen = sorted({present[class_key(name)] for name in named})
    if all(site in chosen for site in sites.values()):
        raise InputError("--test-sites names every hospital, which leaves none to train on. Name fewer.")
    return chosen
