"""The one reader of delimited text and workbooks. Every cell comes out as text, so `007` keeps its zeros."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from .errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
MAX_TEXT_MB = 512
MAX_WORKBOOK_MB = 32

# A label table has too little text to tell the Latin code pages apart, so only the commonest is on offer.
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-32",
    "cp1252",
    "cp1251",
    "cp932",
    "gb18030",
)
_DELIMITERS = ",;\t|"
_SNIFFED_CHARACTERS = 32_000

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """The numbered lines that are not blank. `note` tells of a guess that the user should know about."""

    lines: Iterator[Line]
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    """A pandas DataFrame that stands in for a table's file."""

    content: "DataFrame"
    name: str = "the DataFrame"

    def __str__(self) -> str:
        return self.name


TableSource = Path | Frame


def table_source(table: "str | Path | DataFrame") -> TableSource:
    return Path(table).expanduser() if isinstance(table, str | Path) else Frame(table)


def read_sheets(path: TableSource) -> list[Sheet]:
    """A workbook's visible sheets, or a text file or a DataFrame as one sheet."""
    if isinstance(path, Frame):
        return [_frame_sheet(path)]
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    limit = MAX_WORKBOOK_MB if is_workbook else MAX_TEXT_MB
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a CSV, TSV or Excel table.")
    if path.stat().st_size > limit * 2**20:
        raise InputError(f"{path} is larger than the {limit} MB that such a table may have. Export less of it.")
    try:
        return _workbook_sheets(path) if is_workbook else [_text_sheet(path)]
    except (OSError, UnicodeError, CalamineError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Save it as CSV in UTF-8.") from error


def numbers(line: Line) -> NDArray[np.float64]:
    """The cells of a table's line as features. Without any decimal point, commas are decimal commas."""
    number, cells = line
    joined = "".join(cells)
    try:
        decimal_comma = "," in joined and "." not in joined
        return np.array([cell.replace(",", ".") for cell in cells] if decimal_comma else cells, np.float64)
    except ValueError as error:
        raise InputError(f"line {number}: {error}") from error


def is_numbered_header(line: Line) -> bool:
    """pandas, and so DSMIL, heads a table with the column numbers, which would pass for an instance."""
    try:
        return np.array_equal(numbers(line), np.arange(len(line[1])))
    except InputError:
        return False


def _frame_sheet(frame: Frame) -> Sheet:
    """The index is a column too, unless it only numbers the rows or repeats one."""
    content = frame.content
    is_numbering = content.index.name is None and content.index.dtype.kind in "iu"
    text = content.to_csv(index=not is_numbering and content.index.name not in content.columns)
    return Sheet(_filled(_parse(frame, text, ",", '"')))


def _workbook_sheets(path: Path) -> list[Sheet]:
    sheets = []
    with CalamineWorkbook.from_path(path) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        for name in names:
            merges = path.suffix.lower() != ".ods"  # Calamine cannot read those of OpenDocument.
            rows = _sheet_rows(workbook.get_sheet_by_name(name, load_merged_cells=merges), merges)
            lines = _filled(enumerate(rows, start=1))
            sheets.append(Sheet(lines, f"{path.name}: read the sheet {name!r}." if len(names) > 1 else None))
    return sheets


def _sheet_rows(sheet: CalamineSheet, merges: bool) -> list[list[str]]:
    """A merged cell holds for each of its rows. It is not spread sideways, where a title would pass for a header."""
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell_text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _text_sheet(path: Path) -> Sheet:
    import chardet

    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text. Give a CSV or TSV file, or a workbook named .xlsx or .xls.")
    text = content.decode(encoding)
    delimiter, quote = _dialect(text[:_SNIFFED_CHARACTERS])
    certain = encoding.lower().startswith(("utf", "ascii"))
    note = None if certain else f"{path.name} is not UTF-8 and was read as {encoding}: check its accents."
    return Sheet(_filled(_parse(path, text, delimiter or ",", quote or '"')), note)


def _dialect(sample: str) -> tuple[str | None, str | None]:
    """The detector takes a fifth of a second to import, so it is asked only where there is a choice."""
    if len(found := [mark for mark in _DELIMITERS if mark in sample]) == 1 and "'" not in sample:
        return found[0], None
    import clevercsv

    try:
        dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    except clevercsv.Error as error:
        raise csv.Error(str(error)) from error
    return (dialect.delimiter, dialect.quotechar) if dialect else (None, None)


def _parse(path: TableSource, text: str, delimiter: str, quote: str) -> Iterator[Line]:
    # Strict, because an unclosed quote would otherwise swallow the rows below it.
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quotechar=quote,
        skipinitialspace=True,
        strict=True,
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}. Check the quotation marks there.") from error


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    stripped = ((number, [cell.strip() for cell in cells]) for number, cells in lines)
    return (line for line in stripped if any(line[1]))
