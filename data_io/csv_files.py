"""CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .atomic_files import write_bytes

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """The columns are the rows' keys, in order of first appearance."""
    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    csv.writer(text).writerows(
        [_inert(cell) for cell in line] for line in [columns, *([row.get(key) for key in columns] for row in rows)]
    )
    write_bytes(path, text.getvalue().encode())


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
