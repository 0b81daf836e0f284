"""What the tables or folders of one command say of each item, on top of what a dataset already holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from .cohort_options import CohortOptions
from .columns import ID_NAMES, ColumnOptions, choose_columns, value_columns
from .errors import InputError, listing
from .folds import ProvidedFold, fold_columns, folds_of_label_table
from .ids import IdIndex, column_key
from .import_log import FILE_WITHOUT_ROW, ImportLog, Skipped
from .joins import combine_tables
from .labels import Annotation, annotate, waiting_key
from .layout import folder_labels, has_class_folders, no_labels
from .long_table import with_own_columns
from .patient_hints import patient_like_columns
from .rules import FOLDER_TARGET, CohortRules
from .sources import Source
from .stored_cohort import StoredCohort
from .tables import Table, read_table


@dataclass(frozen=True)
class Statements:
    annotations: dict[str, Annotation]
    waiting: dict[str, Annotation]
    rules: CohortRules
    folds: list[ProvidedFold] = field(default_factory=list)
    patient_like_columns: Callable[[], list[str]] = list


def read_statements(
    sources: Sequence[Source],
    options: CohortOptions,
    index: IdIndex,
    log: ImportLog,
    own_table: Table | None,
    stored: StoredCohort,
) -> Statements:
    """Values come from the user's tables, else from the source's `own_table`, else from class folders."""
    expected = replace(options.columns, **_recorded_roles(options, stored.rules))
    table, named = label_table(replace(options, columns=expected), index), options.columns
    if table and own_table:
        table, id_column = with_own_columns(table, own_table, named, index)
        named = replace(named, id=id_column)
    known = stored.annotations | _rows_of_new_items(sources, stored, index)
    if table := table or own_table:
        stated = _of_table(table, replace(options, columns=named), index, log, stored, known)
    else:
        stated = _of_folders(sources, options.columns, log, stored, known)
    annotations = _corrected(known, stated.annotations)
    annotations |= _joining_a_patient(annotations, stated, stored)
    found = {name for name, match in index.match(stored.waiting).items() if match.ids}
    found |= (
        {waiting_key(entry.patient) for entry in annotations.values()} if stored.waiting or stated.waiting else set()
    )
    waiting = _corrected(stored.waiting, stated.waiting)
    return replace(stated, annotations=annotations, waiting={key: waiting[key] for key in waiting if key not in found})


def label_table(options: CohortOptions, index: IdIndex) -> Table | None:
    tables, reading = [], ImportLog()
    for path in options.labels:
        with reading.collecting():
            tables.append(read_table(path, options.columns.expects, index.by_file_name))
    reading.raise_problems()
    return combine_tables(tables, options.columns, index) if tables else None


def _corrected(earlier: dict[str, Annotation], later: dict[str, Annotation]) -> dict[str, Annotation]:
    return earlier | {
        key: earlier[key].corrected_by(entry) if key in earlier else entry for key, entry in later.items()
    }


def _recorded_roles(options: CohortOptions, rules: CohortRules) -> dict[str, str]:
    """The columns that served before, for the roles that the user does not name now."""
    roles = rules.roles | ({"label": rules.target} if rules.target else {})
    given = {role for role, name in vars(options.columns).items() if name} | (
        {"patient"} if options.patient_pattern else set()
    )
    return {role: name for role, name in roles.items() if role not in given}


def _rows_of_new_items(sources: Sequence[Source], stored: StoredCohort, index: IdIndex) -> dict[str, Annotation]:
    """What the earlier tables said of files that came only now."""
    if not stored.annotations or all(source.id in stored.annotations for source in sources):
        return {}
    found = {}
    if stored.rules.rows_are_patients:
        patients = {entry.patient for entry in stored.annotations.values() if entry.patient}
        found = {item: Annotation(patient=patient) for patient in patients for item in index.of_patient(patient)}
    found |= {item: stored.waiting[name] for name, match in index.match(stored.waiting).items() for item in match.ids}
    return {item: entry for item, entry in found.items() if item not in stored.annotations}


def _joining_a_patient(
    annotations: dict[str, Annotation], stated: Statements, stored: StoredCohort
) -> dict[str, Annotation]:
    """A slide that is new to its patient gets the patient's values and hospital, where nothing else is said."""
    newcomers = [
        item
        for item, entry in annotations.items()
        if entry.patient
        and (item not in stored.annotations or stored.annotations[item].patient not in (None, entry.patient))
    ]
    if not (newcomers and stored.annotations):
        return {}
    of_patients = stored.waiting | {waiting_key(entry.patient): entry for entry in stored.annotations.values()}
    joined = {}
    for item in newcomers:
        if own := of_patients.get(waiting_key(annotations[item].patient)):
            inherited = Annotation({name: own.values.get(name) for name in stored.rules.patient_columns}, site=own.site)
            joined[item] = (
                annotations[item].corrected_by(inherited).corrected_by(stated.annotations.get(item, Annotation()))
            )
    return joined


def _of_table(
    table: Table,
    options: CohortOptions,
    index: IdIndex,
    log: ImportLog,
    stored: StoredCohort,
    known: dict[str, Annotation],
) -> Statements:
    log.notes += table.notes
    rules, named = stored.rules, options.columns
    stored_names = {column_key(name): name for name in rules.columns}
    target = rules.column_named(named.label or rules.target or "")
    if target and column_key(target) not in table.columns:
        named = replace(named, label=None)
    recorded = {
        role: name for role, name in _recorded_roles(options, rules).items() if column_key(name) in table.columns
    }
    if rules.rows_are_patients and table.named(ID_NAMES - {column_key(recorded.get("id", ""))}):
        # A row that names a slide is about that slide alone.
        recorded.pop("id", None)
    columns = choose_columns(table, replace(named, **recorded), index, guess_label=not stored_names)
    reads_folds = not options.splits and (rules.splits_in_table or not stored.folds)
    sides = fold_columns(table, columns.label) if reads_folds else []
    kept = {key: stored_names.get(key, table.columns[key]) for key in value_columns(table, columns, sides)}
    if repeated := [table.columns[key] for key in table.repeated]:
        log.notes.append(f"Not stored, since several columns have that name: {listing(sorted(repeated))}.")
    said = annotate(table, columns, kept, index, log, known)
    roles = {role: table.columns[key] for role, key in vars(columns).items() if key and role != "label"}
    if rules.roles and said.rows_are_patients:
        # A table of corrections by patient says nothing of how the next one names its slides.
        del roles["id"]
    rules = replace(
        rules,
        target=kept[columns.label] if columns.label else target,
        columns=list(dict.fromkeys([*rules.columns, *kept.values()])),
        roles=rules.roles | roles,
        patient_columns=rules.patient_columns
        + [
            name
            for key, name in kept.items()
            if name not in rules.columns and (said.rows_are_patients or key in table.of_patients)
        ],
        rows_are_patients=said.rows_are_patients if "id" in roles else rules.rows_are_patients,
        splits_in_table=bool(sides) or (rules.splits_in_table and not options.splits),
    )
    folds = folds_of_label_table(table, columns, sides, log) if reads_folds else []
    hints = partial(patient_like_columns, table, columns.id, columns.label, (columns.patient, columns.site))
    return Statements(said.of_items, said.waiting, rules, folds, hints)


def _of_folders(
    sources: Sequence[Source], named: ColumnOptions, log: ImportLog, stored: StoredCohort, known: dict[str, Annotation]
) -> Statements:
    rules = stored.rules
    target = rules.column_named(named.label or "")
    unused = [f"--{role}-column" for role, name in vars(named).items() if name and role != "mpp"]
    if unused := [option for option in unused if not (target and option == "--label-column")]:
        raise InputError(f"There is no table for {listing(unused)} to apply to. Give it with --labels.")
    rules, new = replace(rules, target=target or rules.target), [source for source in sources if source.id not in known]
    if rules.roles and not rules.labels_in_folders:
        log.skipped += [Skipped(source.id, FILE_WITHOUT_ROW) for source in new]
        return Statements({}, {}, rules)
    # A stored item has changed its class only if its file has moved.
    moved = [
        source
        for source in sources
        if source.id not in stored.annotations or stored.has_moved(source, or_first_seen=not rules.columns)
    ]
    if moved and not rules.columns:
        if not has_class_folders(sources):
            raise no_labels(sources)
        rules, moved = replace(rules, target=FOLDER_TARGET, columns=[FOLDER_TARGET], labels_in_folders=True), sources
    labels = folder_labels(moved, {entry.values.get(FOLDER_TARGET) for entry in stored.annotations.values()})
    log.skipped += [Skipped(source.id, "no label") for source in new if source.id not in labels]
    return Statements({item: Annotation({FOLDER_TARGET: label}) for item, label in labels.items()}, {}, rules)
