"""From a label table to each item's values, patient and site."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from .classes import class_key, is_respelling, one_value
from .columns import Columns
from .errors import InputError, counted, listing
from .ids import BY_PATIENT, IdIndex, bare_id, patient_key, whole_number
from .import_log import FILE_WITHOUT_ROW, ROW_WITHOUT_FILE, ImportLog, Skipped
from .tables import Row, Table


@dataclass(frozen=True)
class Annotation:
    values: Mapping[str, str | None] = field(default_factory=dict)
    """By the name of their column."""
    patient: str | None = None
    site: str | None = None

    def corrected_by(self, later: "Annotation") -> "Annotation":
        """An emptied cell takes a value away, but never a patient or a site."""
        if later == self:
            return self
        values = {
            name: new
            for name, new in later.values.items()
            if name not in self.values or not is_respelling(self.values[name], new)
        }
        site = self.site if is_respelling(self.site, later.site) else later.site or self.site
        return Annotation({**self.values, **values}, later.patient or self.patient, site)


@dataclass(frozen=True)
class Annotations:
    of_items: dict[str, Annotation]
    waiting: dict[str, Annotation]
    """The rows that name no file yet, by their id."""
    rows_are_patients: bool


def waiting_key(patient: str | None) -> str:
    """For a clinical row whose patient has no slide yet. No file has such a name."""
    return f"patient://{patient_key(patient)}" if patient else ""


def annotate(
    table: Table, columns: Columns, kept: Mapping[str, str], index: IdIndex, log: ImportLog, settled: Collection[str]
) -> Annotations:
    """What the table says. `kept` names the columns whose values are stored, and `settled` items need no row."""
    names = table.texts(columns.id)
    matches = index.match(names)
    rows: dict[str, list[Row]] = defaultdict(list)
    unmatched: dict[str, list[Row]] = defaultdict(list)
    for name, row in zip(names, table.rows, strict=True):
        match = matches[name]
        for item in match.ids:
            rows[item].append(row)
        if match.ambiguous:
            log.skipped.append(Skipped(name, "a row that fits several files", listing(match.ambiguous)))
        elif not match.ids:
            unmatched[name or waiting_key(row.value(columns.patient))].append(row)
            log.skipped.append(Skipped(name or row.text(columns.patient) or row.place, ROW_WITHOUT_FILE))
    unnamed = [item for item in index.ids if item not in rows]
    hint = _near_misses(list(unmatched), unnamed)
    if not rows:
        raise InputError(
            f"No id in column {table.columns[columns.id]!r} of {table.name} matches one file. The table has "
            f"{listing(filter(None, matches), 4)}; the files are {listing(index.ids, 4)}. "
            f"{hint or 'Name the column of file names with --id-column, or add a slide table with --labels.'}"
        )
    log.skipped += [Skipped(item, FILE_WITHOUT_ROW) for item in unnamed if item not in settled]
    log.notes += [hint] if hint else []
    rules = Counter(match.rule for match in matches.values() if match.rule)
    log.notes += [f"Matched {counted(number, 'id')} of the table by {rule}." for rule, number in rules.items()]
    used = {role: table.columns[key] for role, key in vars(columns).items() if key}
    log.notes.append(f"Columns: {', '.join(f'{role} from {name!r}' for role, name in used.items())}.")
    return Annotations(
        {item: _annotation(item, own, columns, kept, log) for item, own in rows.items()},
        _waiting(unmatched, columns, kept),
        columns.id == columns.patient or BY_PATIENT in rules,
    )


def _annotation(item: str, rows: list[Row], columns: Columns, kept: Mapping[str, str], log: ImportLog) -> Annotation:
    if len(rows) == 1:
        (row,) = rows
        return Annotation(row.values(kept), row.plain(columns.patient), row.plain(columns.site))
    _agreed(item, "label", rows, columns.label, class_key, log)
    return Annotation(
        {
            name: one_value(row.value(key) for row in rows)
            for key, name in kept.items()
            if any(key in row.cells for row in rows)
        },
        _agreed(item, "patient", rows, columns.patient, patient_key, log),
        _agreed(item, "site", rows, columns.site, class_key, log),
    )


def _waiting(unmatched: Mapping[str, list[Row]], columns: Columns, kept: Mapping[str, str]) -> dict[str, Annotation]:
    """Rows that contradict each other are dropped here, since they concern no item yet."""
    waiting = {}
    for name, rows in unmatched.items():
        entry = _annotation(name, rows, columns, kept, doubts := ImportLog())
        if name and not doubts.problems:
            waiting[name] = entry
    return waiting


def _near_misses(names: list[str], items: list[str]) -> str | None:
    """Ids are matched as text, but the usual ways in which spreadsheets spoil them deserve a word."""
    loosened = {item.casefold().lstrip("0"): item for item in items}
    for name in filter(None, names):
        if item := loosened.get(bare_id(name).casefold().lstrip("0")):
            return f"The id {name} does not match the file {item}: correct its leading zeros or letter case."
    return None


def _agreed(
    item: str, role: str, rows: list[Row], column: str | None, key: Callable[[str], str], log: ImportLog
) -> str | None:
    """The one value that the item's rows give."""
    places = {value: row.place for row in rows if (value := row.value(column)) is not None}
    if len(set(map(key, places))) > 1:
        values = listing(f"{value!r} ({place})" for value, place in places.items())
        log.problems.append(f"{item} has more than one {role}: {values}. Correct the table.")
    return whole_number(min(places)) if places else None
