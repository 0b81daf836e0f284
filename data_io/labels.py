"""From a label table to each item's label, patient and site."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .columns import Columns
from .errors import InputError, counted, listing
from .ids import IdIndex, bare_id, clean_text, natural_order, whole_number
from .import_log import ImportLog, Skipped
from .patients import patient_key
from .tables import Row, Table


@dataclass(frozen=True)
class Annotation:
    label: str | None = None
    patient: str | None = None
    site: str | None = None


def class_key(label: str) -> str:
    """Labels with one key are one class."""
    return whole_number(unicodedata.normalize("NFKC", label).strip().rstrip(".")).casefold()


def annotate(table: Table, columns: Columns, index: IdIndex, log: ImportLog) -> dict[str, Annotation]:
    """What the table says of each item that it names."""
    annotations = {}
    for item, rows in _rows_by_item(table, columns, index, log).items():
        annotations[item] = Annotation(
            _agreed(item, "label", rows, columns.label, class_key, log),
            _agreed(item, "patient", rows, columns.patient, patient_key, log),
            _agreed(item, "site", rows, columns.site, class_key, log),
        )
    sites = _spellings(entry.site for entry in annotations.values())
    used = {role: table.columns[key] for role, key in vars(columns).items() if key}
    log.notes.append(f"Columns: {', '.join(f'{role} from {name!r}' for role, name in used.items())}.")
    return {item: replace(entry, site=sites.get(entry.site)) for item, entry in annotations.items()}


def select_classes(
    annotations: Mapping[str, Annotation], classes: Sequence[str] | None, log: ImportLog
) -> tuple[dict[str, Annotation], list[str]]:
    """The items that have a wanted label, with one spelling per class, and the classes in order."""
    spellings = _spellings(entry.label for entry in annotations.values())
    order = _class_order(set(spellings.values()), classes)
    wanted = set(order)
    kept = {}
    for item, entry in annotations.items():
        if entry.label is None:
            log.skipped.append(Skipped(item, "no label"))
        elif spellings[entry.label] not in wanted:
            log.skipped.append(Skipped(item, "not in --classes", entry.label))
        else:
            kept[item] = replace(entry, label=spellings[entry.label])
    if len(order) > max(20, len(kept) / 2):
        raise InputError(
            f"The {len(kept):,} items have {len(order):,} different labels ({listing(order, 5)}), so these "
            "are not classes. Name another --label-column, or choose some with --classes."
        )
    if len(order) == 1:
        log.notes.append(f"Every item has the label {order[0]}, and a search needs two classes.")
    return kept, order


def _class_order(names: set[str], classes: Sequence[str] | None) -> list[str]:
    present = sorted(names, key=natural_order)
    if not present:
        raise InputError("Every label of the matched items is empty or NA. Name another --label-column.")
    if not classes:
        return present
    by_key = {class_key(name): name for name in present}
    if unknown := [name for name in classes if class_key(name) not in by_key]:
        raise InputError(f"--classes: no item has the label {listing(unknown)}. There are {listing(present, 20)}.")
    return list(dict.fromkeys(by_key[class_key(name)] for name in classes))


def _spellings(values: Iterable[str | None]) -> dict[str | None, str]:
    """Each value's commonest spelling, with ties settled so that row order does not matter."""
    counts = Counter(value for value in values if value is not None)
    best: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        best.setdefault(class_key(value), whole_number(clean_text(value)))
    return {value: best[class_key(value)] for value in counts}


def _rows_by_item(table: Table, columns: Columns, index: IdIndex, log: ImportLog) -> dict[str, list[Row]]:
    names = table.texts(columns.id)
    matches = index.match(names)
    rows: dict[str, list[Row]] = defaultdict(list)
    for name, row in zip(names, table.rows, strict=True):
        match = matches[name]
        for item in match.ids:
            rows[item].append(row)
        if match.ambiguous:
            log.skipped.append(Skipped(name, "a row that fits several files", listing(match.ambiguous)))
        elif not match.ids:
            log.skipped.append(Skipped(name or row.text(columns.patient) or row.place, "a row without a file"))
    unnamed = [item for item in index.ids if item not in rows]
    hint = _near_misses([name for name, match in matches.items() if not match.ids], unnamed)
    if not rows:
        raise InputError(
            f"No id in column {table.columns[columns.id]!r} of {table.name} matches one file. The table has "
            f"{listing(filter(None, matches), 4)}; the files are {listing(index.ids, 4)}. "
            f"{hint or 'Name the column of file names with --id-column, or add a slide table with --labels.'}"
        )
    log.skipped += [Skipped(item, "a file without a row") for item in unnamed]
    log.notes += [hint] if hint else []
    for rule, number in Counter(match.rule for match in matches.values() if match.rule).items():
        log.notes.append(f"Matched {counted(number, 'id')} of the table by {rule}.")
    return rows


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
