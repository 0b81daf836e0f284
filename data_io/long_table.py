"""One table with a line per instance: label, bag id, features. The classic MIL benchmarks come so."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from .bag_files import as_bag
from .cells import Line, TableSource, is_numbered_header, numbers, read_sheets
from .columns import ID_NAMES, ColumnOptions, choose_id_column
from .errors import InputError, listing
from .ids import IdIndex, bare_id, column_key, whole_number
from .import_log import ImportLog
from .sources import Content, Source
from .tables import Row, Table, build_table
from .targets import LABEL_NAMES

_FORM = "One table of features needs a label, a bag id and then numbers on every line."
_SPLIT_WORDS = {"split", "fold"}
_BOOKKEEPING_WORDS = LABEL_NAMES | {"id", "idx", "name", "unnamed"}


def read_long_table(path: TableSource, options: ColumnOptions, log: ImportLog) -> tuple[list[Source], Table]:
    """The bags, and a label table made of the columns that are not features."""
    sheet = read_sheets(path)[0]
    header, lines = _header(path, list(islice(sheet.lines, 30)), options)
    described = [position for position, name in enumerate(header) if _describes_bag(name, options)]
    features = _feature_positions(path, header, described, log)
    id_position = _id_position(path, header, options)
    bags: dict[str, list[NDArray[np.float64]]] = defaultdict(list)
    descriptions: dict[tuple[str, ...], int] = {}
    for number, cells in chain(lines, sheet.lines):
        if len(cells) < len(header) or any(cells[len(header) :]) or not cells[id_position]:
            raise InputError(f"{path}, line {number}: expected {len(header)} cells with a bag id. {_FORM}")
        try:
            instance = numbers((number, [cells[position] for position in features]))
        except InputError as error:
            raise InputError(f"{path}, {error}. {_FORM}") from error
        bags[whole_number(bare_id(cells[id_position]))].append(instance)
        descriptions.setdefault(tuple(cells[position] for position in described), number)
    rows = [(number, list(cells)) for cells, number in descriptions.items()]
    sources = [Source(bag, bag, f"Bag {bag} of {path}", partial(_content, bags[bag])) for bag in sorted(bags)]
    log.notes.append(f"Features: the columns {listing((header[position] for position in features), 4)}.")
    return sources, build_table(path, [header[position] for position in described], rows, sheet.note)


def with_own_columns(table: Table, own: Table, options: ColumnOptions, index: IdIndex) -> tuple[Table, str]:
    """A label table with the long table's patients, sites and splits added, and its id column."""
    id_column, own_id = choose_id_column(table, options.id, index), own.named(ID_NAMES)[0]
    named = {item for match in index.match(table.texts(id_column)).values() for item in match.ids}
    left_out = LABEL_NAMES | {own_id, id_column, column_key(options.label or "")}
    added = {key: name for key, name in own.columns.items() if key not in left_out}
    rows = [
        Row(row.place, {key: row.text(key) for key in added} | {id_column: row.text(own_id)})
        for row in own.rows
        if named.intersection(index.exact(row.text(own_id)))
    ]
    return replace(table, columns=table.columns | added, rows=table.rows + rows), id_column


def _words(name: str) -> set[str]:
    return {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _describes_bag(name: str, options: ColumnOptions) -> bool:
    return options.expects(column_key(name)) or bool(_words(name) & _SPLIT_WORDS)


def _feature_positions(path: TableSource, header: list[str], described: list[int], log: ImportLog) -> list[int]:
    """A row count or an instance's label among the features would give the bag's label away."""
    rest = {position: name for position, name in enumerate(header) if name and position not in described}
    unused = [name for name in rest.values() if _words(name) & _BOOKKEEPING_WORDS or column_key(name) == "index"]
    features = {position: name for position, name in rest.items() if name not in unused}
    odd = [name for name in features.values() if not re.search(r"\d", name)]
    if 0 < len(odd) < len(features) / 2:
        raise InputError(
            f"{path} has numbered features, and also {listing(odd)}, which may give the label away. Remove such "
            "a column, put a number in its name if it is a feature, or name it with --label-column."
        )
    if unused:
        log.notes.append(f"Not features: the columns {listing(unused)}.")
    return list(features)


def _header(path: TableSource, top: list[Line], options: ColumnOptions) -> tuple[list[str], list[Line]]:
    """The column names, made up if the table has none, and the rest of its first lines."""
    widths = [sum(map(bool, cells)) for _, cells in top]
    if max(widths, default=0) < 3:
        raise InputError(f"{path} has fewer than three columns. {_FORM}")
    start = next(position for position, width in enumerate(widths) if 2 * width > max(widths))
    first = top[start][1]
    if any(column_key(name) in ID_NAMES | {column_key(options.id or "id")} for name in first):
        return first, top[start + 1 :]
    if is_numbered_header(top[start]):
        start += 1
    last = max(position for position, cell in enumerate(first) if cell)
    return ["label", "bag_id", *map(str, range(3, last + 2))], top[start:]


def _id_position(path: TableSource, header: list[str], options: ColumnOptions) -> int:
    keys = [column_key(name) for name in header]
    ids = [key for key in keys if key in ({column_key(options.id)} if options.id else ID_NAMES)]
    if len(ids) != 1:
        raise InputError(f"{path} has the columns {listing(header, 5)}. Name the one bag id with --id-column.")
    return keys.index(ids[0])


def _content(instances: list[NDArray[np.float64]], *, rows: int | None = None) -> Content:
    return Content(as_bag(np.array(instances[:rows])))
