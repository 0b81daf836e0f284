"""One table with a line per instance: label, bag id, features. The classic MIL benchmarks come so."""

from collections import defaultdict
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .bag_files import as_bag, is_numbered_header, numbers
from .cells import Line, read_sheets
from .columns import ID_NAMES, ColumnOptions
from .errors import InputError, listing
from .findings import Findings
from .ids import bare_id, whole_number
from .sources import Content, Source
from .tables import Table, build_table, column_key

_FORM = "One table of features needs a label, a bag id and then numbers on every line."


def read_long_table(path: Path, options: ColumnOptions, findings: Findings) -> tuple[list[Source], Table]:
    """The bags, and a label table made of the columns that are not features."""
    sheet = read_sheets(path)[0]
    header, lines = _header(path, list(islice(sheet.lines, 30)), options)
    described = [position for position, name in enumerate(header) if options.expects(column_key(name))]
    features = [position for position, name in enumerate(header) if name and position not in described]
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
    findings.notes.append(f"Features: the columns {listing((header[position] for position in features), 4)}.")
    return sources, build_table(path, [header[position] for position in described], rows, sheet.note)


def _header(path: Path, top: list[Line], options: ColumnOptions) -> tuple[list[str], list[Line]]:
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


def _id_position(path: Path, header: list[str], options: ColumnOptions) -> int:
    keys = [column_key(name) for name in header]
    ids = [key for key in keys if key in ({column_key(options.id)} if options.id else ID_NAMES)]
    if len(ids) != 1:
        raise InputError(f"{path} has the columns {listing(header, 5)}. Name the one bag id with --id-column.")
    return keys.index(ids[0])


def _content(instances: list[NDArray[np.float64]], *, rows: int | None = None) -> Content:
    return Content(as_bag(np.array(instances[:rows])))
