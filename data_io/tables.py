"""Tables with named columns: finding the header among title lines, and finding a column by name."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat

from .cells import Line, TableSource, read_sheets
from .errors import InputError, listing
from .ids import clean_text, column_key, whole_number

_HEADER_WITHIN = 30
_MISSING = re.compile(
    r"|na|n/a|n\.a\.|nan|null|<na>"
    r"|\[(not \w+|unknown|discrepancy|pending)\]|'?--"  # TCGA and the GDC
    r"|#n/a|#nv|#[^\W\d]\S*[!?]",  # Excel's errors
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def text(self, column: str | None) -> str:
        return self.cells.get(column, "") if column else ""

    def value(self, column: str | None) -> str | None:
        """The cell, unless it stands for a missing value. `None` does not: it is a class in Camelyon."""
        return _unless_missing(self.text(column))

    def plain(self, column: str | None) -> str | None:
        """As `value`, with `1` for `1.0`."""
        return _plain_value(self.text(column))

    def values(self, names: Mapping[str, str]) -> dict[str, str | None]:
        """Plain values, under the names that their columns map to. A row that found no partner lacks some."""
        return {name: _plain_value(self.cells[column]) for column, name in names.items() if column in self.cells}


@lru_cache(maxsize=4096)
def _plain_value(text: str) -> str | None:
    return _unless_missing(text) and whole_number(text)


@lru_cache(maxsize=4096)
def _unless_missing(text: str) -> str | None:
    return None if _MISSING.fullmatch(text) else text


@dataclass(frozen=True)
class Table:
    """`columns` maps each column's key to its name as written. One without a name goes by its number."""

    name: str
    columns: dict[str, str]
    rows: list[Row]
    repeated: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    of_patients: frozenset[str] = frozenset()
    """The columns that a join on the patient brought in."""

    def named(self, keys: Collection[str]) -> list[str]:
        return [key for key in self.columns if key in keys]

    def texts(self, column: str) -> list[str]:
        if column in self.repeated:
            raise InputError(f"{self.name} has several columns called {self.columns[column]!r}. Rename them.")
        return [row.text(column) for row in self.rows]

    def describe(self, columns: Collection[str]) -> str:
        """Columns with an example of each, for a message."""
        examples = {key: next((row.text(key) for row in self.rows if row.text(key)), "") for key in columns}
        return listing((f"{self.columns[key]} (such as {text[:30]!r})" for key, text in examples.items()), 12)


def read_table(path: TableSource, is_expected: Callable[[str], object], is_id: Callable[[str], object]) -> Table:
    """Read the sheet, and start at the line, that has the most expected column keys.

    If that line is a row like the others, the table has no header.
    """
    sheets = [(lines, sheet.note) for sheet in read_sheets(path) if (lines := list(sheet.lines))]
    if not sheets:
        raise InputError(f"{path} is empty. A table needs a header and a row for each item.")
    lines, note = max(sheets, key=lambda sheet: _header_line(sheet[0], is_expected)[0])
    _, start = _header_line(lines, is_expected)
    header = lines[start][1]
    if _is_row([cells for _, cells in lines], start, is_expected, is_id):
        start = next(position for position, (_, cells) in enumerate(lines) if any(map(is_id, cells)))
        return build_table(path, [""] * max(len(cells) for _, cells in lines), lines[start:], note)
    return build_table(path, header, [line for line in lines[start + 1 :] if line[1] != header], note)


def build_table(path: TableSource, header: list[str], lines: list[Line], note: str | None = None) -> Table:
    if not lines:
        raise InputError(f"{path} has no rows below its header ({listing(header)}).")
    if overlong := [number for number, cells in lines if any(cells[len(header) :])]:
        raise InputError(
            f"{path}, line {listing(overlong)}: more cells than the header ({listing(header)}) has. "
            "Name every column, and put quotation marks around values that contain the separator."
        )
    names = [name if column_key(name) else str(position) for position, name in enumerate(header, start=1)]
    keys = [column_key(name) for name in names]
    file_name = path.name
    rows = [
        Row(f"{file_name} line {number}", dict(zip(keys, chain(map(clean_text, cells), repeat("")), strict=False)))
        for number, cells in lines
    ]
    repeated = frozenset(key for key, number in Counter(keys).items() if number > 1)
    return Table(str(path), dict(zip(keys, names, strict=True)), rows, repeated, (note,) if note else ())


def _is_row(
    lines: list[list[str]], start: int, is_expected: Callable[[str], object], is_id: Callable[[str], object]
) -> bool:
    """Whether the likeliest header is data. A label such as `case` looks like a column's name."""
    header = lines[start]
    if any(is_id(cell) and not cell.isdigit() for cell in header):
        return True
    below = [cells for cells in lines[start + 1 :] if cells != header]
    expected = [
        (name, {cells[position] for cells in below if position < len(cells)})
        for position, name in enumerate(header)
        if is_expected(column_key(name))
    ]
    if any(is_id(cell) for _, column in expected for cell in column):
        return False
    if any(name in column for name, column in expected):
        return any(is_id(cell) for cells in lines for cell in cells)
    return any(is_id(cell) for cells in (lines[: start + 1] if expected else [header]) for cell in cells)


def _header_line(lines: list[Line], is_expected: Callable[[str], object]) -> tuple[int, int]:
    """How many expected names the likeliest header has, and its position."""
    top = [[cell for cell in cells if cell] for _, cells in lines[:_HEADER_WITHIN]]
    widest = max(map(len, top))
    scores = [
        (len({key for key in map(column_key, cells) if is_expected(key)}), 2 * len(cells) > widest) for cells in top
    ]
    return max(scores)[0], scores.index(max(scores))
