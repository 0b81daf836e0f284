"""Several label tables as one: a slide table with a clinical table, or tables of the same columns."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from .columns import GENERIC_NAMES, ID_NAMES, PATIENT_NAMES, ColumnOptions
from .errors import InputError, listing
from .ids import IdIndex, column_key, whole_number
from .tables import Row, Table


def combine_tables(tables: Sequence[Table], options: ColumnOptions, index: IdIndex) -> Table:
    id_keys = {column_key(options.id)} if options.id else ID_NAMES

    def combine(left: Table, right: Table) -> Table:
        notes, of_patients = left.notes + right.notes, left.of_patients
        if left.columns.keys() == right.columns.keys():
            rows = left.rows + right.rows
        else:
            ours, theirs = _link(left, right, options, index)
            rows = _joined_rows(left, right, ours, theirs)
            if ours not in id_keys:
                of_patients |= right.columns.keys() - left.columns.keys()
            notes += (f"Joined the tables on {left.columns[ours]!r} and {right.columns[theirs]!r}.",)
        columns, repeated = right.columns | left.columns, left.repeated | right.repeated
        return Table(f"{left.name} with {right.name}", columns, rows, repeated, notes, frozenset(of_patients))

    return reduce(combine, sorted(tables, key=lambda table: not table.named(id_keys)))


def _link(left: Table, right: Table, options: ColumnOptions, index: IdIndex) -> tuple[str, str]:
    """The column of each table on which they join."""
    shared = left.named(right.columns)
    # Numbers under a name such as `id` may be each table's own row count.
    generic = [key for key in shared if key in GENERIC_NAMES and not _holds_numbers(left, key)]
    file_keys = {key for key in generic if any(map(index.exact, left.texts(key)))}
    id_keys = {column_key(options.id)} if options.id else (ID_NAMES - GENERIC_NAMES) | file_keys
    patient_keys = PATIENT_NAMES | {column_key(options.patient or "")}
    links = [(key, key) for keys in (id_keys, patient_keys) for key in shared if key in keys]
    if len(ours := left.named(patient_keys)) == len(theirs := right.named(patient_keys)) == 1:
        links.append((ours[0], theirs[0]))
    if links := links + [(key, key) for key in generic]:
        return links[0]
    doubtful = listing(left.columns[key] for key in shared if key in GENERIC_NAMES)
    raise InputError(
        f"{left.name} ({listing(left.columns.values())}) and {right.name} "
        f"({listing(right.columns.values())}) share no id or patient column to join on. "
        + (f"The numbers in {doubtful} may only count each table's rows. " if doubtful else "")
        + "Name the one that both have with --id-column or --patient-column."
    )


def _holds_numbers(table: Table, column: str) -> bool:
    return all(whole_number(text).isdigit() for row in table.rows if (text := row.value(column)))


def _joined_rows(left: Table, right: Table, left_key: str, right_key: str) -> list[Row]:
    partners: dict[str | None, list[Row]] = defaultdict(list)
    for row in right.rows:
        partners[row.value(right_key)].append(row)
    linked = {row.value(left_key) for row in left.rows} & partners.keys() - {None}
    if not linked:
        raise InputError(
            f"{left.name} and {right.name} have no value in common to join on: one has "
            f"{listing(left.texts(left_key), 3)}, the other {listing(right.texts(right_key), 3)}."
        )
    rows = [row for row in left.rows if row.value(left_key) not in linked]
    rows += [row for row in right.rows if row.value(right_key) not in linked]
    for row in left.rows:
        for partner in partners[row.value(left_key)] if row.value(left_key) in linked else ():
            # Both ways round, so that a column on which the tables disagree shows up as a conflict.
            rows += [Row(row.place, partner.cells | row.cells), Row(partner.place, row.cells | partner.cells)]
    return rows
