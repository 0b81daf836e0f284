"""A dataset's versions. The first is what ingest wrote, and each later one is a file of the cells that changed.

No stored array or table is ever changed, so a new version disturbs no search that is reading an earlier one.
"""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from .atomic_files import write_bytes
from .errors import InputError
from .rules import CohortRules
from .table_file import read_arrow

FORMAT_VERSION = 2
DESCRIPTION_FILE = "dataset.json"
ITEMS_FILE = "items.arrow"
UNREADABLE = (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error, pa.ArrowException)
_VERSION_FILE = re.compile(r"version-(\d+)\.json\.gz")

Cells = Mapping[str, Mapping[int, Any]]
"""By column, then by row."""


def file_of(version: int, name: str) -> str:
    """`data.arrow` for the first version, `data-2.arrow` for what the second adds."""
    return name if version == 1 else name.replace(".", f"-{version}.", 1)


@cache
def value_column(name: str) -> str:
    """Where the item table keeps a column of the user's table."""
    return f"table.{name}"


def side_columns(count: int) -> list[str]:
    """Where it keeps an item's side in each provided fold."""
    return [f"fold_{number}" for number in range(count)]


def write_compressed(path: Path, content: Any) -> None:
    write_bytes(path, gzip.compress(json.dumps(content).encode(), mtime=0))


def read_compressed(path: Path) -> Any:
    return json.loads(gzip.decompress(path.read_bytes()))


def latest_version(folder: Path) -> int:
    return max((int(found[1]) for path in folder.iterdir() if (found := _VERSION_FILE.fullmatch(path.name))), default=1)


def lasting_files(folder: Path) -> list[Path]:
    """Those that training reads, and that no later command changes."""
    return sorted(
        path for pattern in (DESCRIPTION_FILE, "[!.]*.arrow", "version-*.gz") for path in folder.glob(pattern)
    )


class Version:
    """The description and the item table after some updates. A row keeps its number for good, also once removed."""

    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        with self.reading(DESCRIPTION_FILE):
            self.first = _as_format_2(folder, json.loads((folder / DESCRIPTION_FILE).read_bytes()))
        with self.reading(ITEMS_FILE):
            self._first_items = read_arrow(folder / ITEMS_FILE)
            self._first_items.validate(full=True)
        folds = sum(name.startswith("fold_") for name in self._first_items.column_names)
        self.description: dict[str, Any] = self.first | {"rows": self._first_items.num_rows, "folds": folds}
        self._edits: list[dict[str, dict[str, Any]]] = []
        self._columns: dict[str, list[Any]] = {}
        for later in range(2, number + 1):
            with self.reading(name := file_of(later, "version.json.gz")):
                stored = read_compressed(folder / name)
                _require_known_format(folder, stored)
                self.description |= stored["description"]
                self._edits.append(stored["cells"])

    @cached_property
    def rules(self) -> CohortRules:
        return CohortRules(**self.description["rules"])

    @cached_property
    def rows(self) -> list[int]:
        """Those that are in this version. After an update they go by id, as those of a new ingest do."""
        if self.number == 1:
            return list(range(self.description["rows"]))
        present = [row for row, is_removed in enumerate(self.column("removed")) if not is_removed]
        return sorted(present, key=self.column("id").__getitem__)

    def column(self, name: str) -> list[Any]:
        """For every row that was ever stored. A column that was never written is empty."""
        if name not in self._columns:
            values = self._first_column(name)
            values += [None] * (self.description["rows"] - len(values))
            for cells in self._edits:
                for row, value in cells.get(name, {}).items():
                    values[int(row)] = value
            self._columns[name] = values
        return self._columns[name]

    def write_next(self, description: Mapping[str, Any], cells: Cells) -> None:
        """One file that appears whole, and with it the version."""
        changed = {key: value for key, value in description.items() if value != self.description.get(key)}
        if self.first["format_version"] < FORMAT_VERSION:
            # The release that wrote it would otherwise go on reading the old labels without a word.
            write_bytes(self.folder / DESCRIPTION_FILE, description_bytes(self.first))
        content = {"format_version": FORMAT_VERSION, "description": changed, "cells": cells}
        write_compressed(self.folder / file_of(self.number + 1, "version.json.gz"), content)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            raise self.damage(f"{name} cannot be read ({error})") from error

    def damage(self, what: str) -> InputError:
        return InputError(f"The dataset {self.folder} is damaged: {what}. Copy or ingest it again.")

    def _first_column(self, name: str) -> list[Any]:
        """Where the first version has no need of a column, another one or the row's number says the same."""
        if name == "batch":
            return list(range(self._first_items.num_rows))
        stored = self._first_items.column_names
        if name not in stored:
            name = {"path": "id", value_column(self.first["rules"]["target"]): "label"}.get(name, name)
        return self._first_items[name].to_pylist() if name in stored else []


def description_bytes(description: Mapping[str, Any]) -> bytes:
    return json.dumps({**description, "format_version": FORMAT_VERSION}, indent=2).encode()


def _as_format_2(folder: Path, stored: dict[str, Any]) -> dict[str, Any]:
    _require_known_format(folder, stored)
    if stored["format_version"] > 1:
        return stored
    rules = CohortRules.of_format_1(bool(stored["classes"]), stored["notes"])
    return stored | {"rules": asdict(rules), "began_in_format_1": True}


def _require_known_format(folder: Path, stored: Mapping[str, Any]) -> None:
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has dataset format {stored['format_version']}, and this histotune reads "
            f"formats up to {FORMAT_VERSION}. Upgrade histotune."
        )
