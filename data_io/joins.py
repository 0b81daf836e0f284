"""Several label tables as one: a slide table with a clinical table, or tables of the same columns."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from .columns import ID_NAMES, PATIENT_NAMES, ColumnOptions
from .errors import InputError, listing
from .tables import Row, Table, column_key


def combine_tables(tables: Sequence[Table], options: ColumnOptions) -> Table:
    id_keys = {column_key(options.id)} if options.id else ID_NAMES
    patient_keys = PATIENT_NAMES | {column_key(options.patient or "")}

    def combine(left: Table, right: Table) -> Table:
        if left.columns.keys() == right.columns.keys():
            rows = left.rows + right.rows
        else:
            rows = _joined_rows(left, right, *_link(left, right, id_keys, patient_keys))
        columns, repeated = right.columns | left.columns, left.repeated | right.repeated
        return Table(f"{left.name} with {right.name}", columns, rows, repeated, left.notes + right.notes)

    return reduce(combine, sorted(tables, key=lambda table: not table.named(id_keys)))


def _link(
    left: Table, right: Table, id_keys: set[str] | frozenset[str], patient_keys: frozenset[str]
) -> tuple[str, str]:
    """The column of each table on which they join."""
    for keys in (id_keys, patient_keys):
        if shared := [key for key in left.named(keys) if key in right.columns]:
            return shared[0], shared[0]
    if len(ours := left.named(patient_keys)) == len(theirs := right.named(patient_keys)) == 1:
        return ours[0], theirs[0]
    raise InputError(
        f"{left.name} ({listing(left.columns.values())}) and {right.name} "
        f"({listing(right.columns.values())}) share no id or patient column to join on. "
        "Name the one that both have with --patient-column."
    )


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
