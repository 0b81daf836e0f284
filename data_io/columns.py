"""Which column of a label table holds the id, the label, the patient and the site."""

import difflib
import re
from collections.abc import Collection
from dataclasses import astuple, dataclass

from .dataset import SIDES
from .errors import InputError, listing
from .ids import IdIndex, column_key
from .import_log import ImportLog
from .tables import Table
from .targets import LABEL_NAMES

ID_NAMES = frozenset(
    {"id", "name", "path", "file", "filename", "filepath", "wsi", "bag", "bagid", "sampleid"}
    | {noun + ending for noun in ("slide", "image") for ending in ("", "id", "name", "path")}
)
GENERIC_NAMES = frozenset({"id", "name"})
PATIENT_NAMES = frozenset({"patient", "patientid", "case", "caseid", "subject", "subjectid"})
SITE_NAMES = frozenset({"site", "siteid", "hospital", "center", "centre", "institution"})
FOLD_NAME = re.compile(r"fold\d*|split(\d*|info)|set|subset|partition")
_SPELLINGS = (("train", "training"), ("val", "valid", "validation"), ("test", "testing"))
SIDE_NAMES: dict[str, str] = {name: side for side, names in zip(SIDES, _SPELLINGS, strict=True) for name in names}
_USUAL_NAMES = ID_NAMES | PATIENT_NAMES | LABEL_NAMES | SITE_NAMES


@dataclass(frozen=True)
class ColumnOptions:
    """The columns that the user named."""

    id: str | None = None
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    mpp: str | None = None

    def expects(self, key: str) -> bool:
        """Whether a header is likely to hold this. A number given by the user is a position, not a name."""
        named = {column_key(name) for name in astuple(self) if name and not name.isdigit()}
        return key in _USUAL_NAMES or key in named or bool(FOLD_NAME.fullmatch(key))


@dataclass(frozen=True)
class Columns:
    id: str
    label: str | None
    patient: str | None
    site: str | None


def choose_columns(table: Table, options: ColumnOptions, index: IdIndex, *, guess_label: bool = True) -> Columns:
    """There is no label unless one is named or only one column could be it."""
    log = ImportLog()
    id_column = label = patient = site = None
    with log.collecting():
        id_column = choose_id_column(table, options.id, index)
    with log.collecting():
        patient = choose(table, "patient", options.patient, table.named(PATIENT_NAMES))
    with log.collecting():
        sites = [key for key in table.named(SITE_NAMES) if key != column_key(options.label or "")]
        site = choose(table, "site", options.site, sites)
    with log.collecting():
        taken = {id_column, patient, site, column_key(options.mpp or "")}
        candidates = (table.named(LABEL_NAMES) or _unexplained(table, taken)) if guess_label else []
        is_clear = len(candidates) < 2 or len({tuple(row.text(key) for row in table.rows) for key in candidates}) == 1
        label = choose(table, "label", options.label, candidates if is_clear else [])
    log.raise_problems()
    assert id_column
    if id_column == label:
        raise InputError(
            f"Column {table.columns[id_column]!r} of {table.name} would be both the id and the label. "
            "Name two columns with --id-column and --label-column."
        )
    return Columns(id_column, label, patient, site)


def value_columns(table: Table, columns: Columns, folds: Collection[str]) -> list[str]:
    """Those that say something about an item, other than who it is and on which side of a fold."""
    naming = {columns.id, columns.patient, *folds, *table.repeated} | ID_NAMES | PATIENT_NAMES
    return [
        key
        for key in table.columns
        if key == columns.label or not (key in naming or _counts_rows(table, key) or _is_blank(table, key))
    ]


def _is_blank(table: Table, column: str) -> bool:
    """As a separator at the end of each line makes one."""
    return column.isdigit() and not any(row.text(column) for row in table.rows)


def choose(table: Table, role: str, option: str | None, candidates: list[str]) -> str | None:
    """The column that the user named, else the only candidate. Copies of one column are no choice."""
    if option is not None:
        candidates = [named_column(table, f"--{role}-column", option)]
    if len({tuple(table.texts(key)) for key in candidates}) > 1:
        raise InputError(
            f"{table.name} has several possible {role} columns: {table.describe(candidates)}. "
            f"Name one with --{role}-column."
        )
    return candidates[0] if candidates else None


def choose_id_column(table: Table, option: str | None, index: IdIndex) -> str:
    """The column whose values name the files. Columns with a usual name come first."""
    if option is not None:
        return named_column(table, "--id-column", option)
    usual = table.named(ID_NAMES), table.named(PATIENT_NAMES)
    # An unnamed first column is often a row count, which numeric file names would match by accident.
    others = [key for key in table.columns if not _counts_rows(table, key)]
    for candidates in usual if usual[0] else (usual[1], others):
        meanings = {_items_named(table, key, index): key for key in reversed(candidates)}
        matching = [key for items, key in reversed(meanings.items()) if any(items)]
        if chosen := choose(table, "id", None, matching):
            return choose(table, "id", None, [chosen, *_rivals(table, chosen, others, index)]) or chosen
    return next(iter(usual[0] + usual[1] + others), None) or _no_id_column(table)


def holds_sides(table: Table, column: str) -> bool:
    """Whether the column has several of train, val and test, and nothing else."""
    sides = set()
    for value in filter(None, (row.value(column) for row in table.rows)):
        sides.add(SIDE_NAMES.get(column_key(value)))
        if None in sides:
            return False
    return len(sides) > 1


def _rivals(table: Table, chosen: str, columns: list[str], index: IdIndex) -> list[str]:
    """The columns that could as well name the files, and give some row another file."""

    def reach(column: str) -> int:
        return len({item for name in {row.text(column) for row in table.rows} for item in index.exact(name)})

    def disagrees(column: str) -> bool:
        pairs = zip(table.rows, _items_named(table, chosen, index), strict=True)
        return any((found := index.exact(row.text(column))) and set(found).isdisjoint(items) for row, items in pairs)

    # Numbers match numbered files by accident, so a rival must name as many, unless its name is the better one.
    enough = len({item for items in _items_named(table, chosen, index) for item in items})
    better = PATIENT_NAMES if chosen in GENERIC_NAMES else ()
    others = [key for key in columns if key != chosen and key not in LABEL_NAMES]
    return [key for key in others if (key in better or reach(key) >= enough) and disagrees(key)]


def _items_named(table: Table, column: str, index: IdIndex) -> tuple[tuple[str, ...], ...]:
    names = table.texts(column) if column in ID_NAMES else [row.text(column) for row in table.rows]
    matches = index.match(names)
    return tuple(matches[name].ids for name in names)


def _counts_rows(table: Table, column: str) -> bool:
    is_unnamed = column.isdigit() or column.startswith("unnamed")
    has_header = not all(key.isdigit() for key in table.columns)
    texts = [row.text(column) for row in table.rows] if is_unnamed else []
    return is_unnamed and has_header and len(set(texts)) == len(texts) and all(map(str.isdigit, texts))


def _unexplained(table: Table, taken: set[str | None]) -> list[str]:
    return [
        key
        for key in table.columns
        if key not in taken | ID_NAMES | PATIENT_NAMES
        and not (FOLD_NAME.fullmatch(key) or _counts_rows(table, key) or holds_sides(table, key))
        and any(row.text(key) for row in table.rows)
    ]


def named_column(table: Table, option: str, name: str) -> str:
    key = column_key(name)
    if key in table.columns:
        return key
    if key.isdecimal() and 1 <= int(key) <= len(table.columns) and not table.repeated:
        return list(table.columns)[int(key) - 1]
    nearest = [table.columns[key] for key in difflib.get_close_matches(key, table.columns, n=3)]
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else f"It has {table.describe(table.columns)}."
    raise InputError(f"{option} {name}: {table.name} has no such column. {hint}")


def _no_id_column(table: Table) -> str:
    raise InputError(
        f"{table.name} has no id column among {listing(table.columns.values())}. Name it with "
        "--id-column, or give the table that has it as another --labels."
    )
