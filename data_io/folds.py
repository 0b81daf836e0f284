"""Partitions that come with the data, and the check that no patient lies on two sides of one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from .cells import TABLE_SUFFIXES, TableSource
from .columns import FOLD_NAME, SIDE_NAMES, ColumnOptions, Columns, choose_id_column, holds_sides
from .dataset import SIDES
from .errors import InputError, counted, listing
from .ids import IdIndex, column_key, natural_order
from .import_log import ImportLog
from .tables import Table, read_table

_FLAGS = {"true", "false"}
_CLAM_COMPANION = re.compile(r".*_(bool|descriptor)")


@dataclass(frozen=True)
class ProvidedFold:
    """Pairs of an id, as the source spells it, and a side."""

    name: str
    members: list[tuple[str, str]]
    items: dict[str, str] = field(default_factory=dict)
    """Sides that are known by the item's own id."""


def read_folds(path: TableSource, options: ColumnOptions, index: IdIndex) -> list[ProvidedFold]:
    """The folds of one split table, or of a folder of them."""
    files = _split_files(path) if isinstance(path, Path) and path.is_dir() else [path]
    log, folds = ImportLog(), []
    for file in files:
        with log.collecting():
            table = read_table(file, lambda key: options.expects(key) or key in SIDE_NAMES, index.by_file_name)
            folds += _folds_of_table(table, options, index)
    log.raise_problems()
    return folds


def folds_in_columns(table: Table, id_column: str, columns: Iterable[str]) -> list[ProvidedFold]:
    """One fold for each column of train, val and test."""
    folds, problems = [], []
    for column in sorted(columns, key=natural_order):
        name = f"column {table.columns[column]} of {Path(table.name).name}"
        cells = [(row.text(id_column), side) for row in table.rows if (side := row.value(column))]
        if unknown := sorted({side for _, side in cells if column_key(side) not in SIDE_NAMES}):
            problems.append(f"The {name} holds {listing(unknown)}. A side must be train, val, test or empty.")
        else:
            folds.append(ProvidedFold(name, [(item, SIDE_NAMES[column_key(side)]) for item, side in cells]))
    if problems:
        raise InputError(*problems)
    return folds


def folds_of_label_table(table: Table, columns: Columns, used: list[str], log: ImportLog) -> list[ProvidedFold]:
    if unused := [key for key in table.columns if _named_like_fold(key) and key not in (*used, columns.label)]:
        log.notes.append(f"Not used as a split, for want of train, val and test: {table.describe(unused)}.")
    return folds_in_columns(table, columns.id, used)


def fold_columns(table: Table, label: str | None = None) -> list[str]:
    """The columns that are named like a split and mention a side, else the one that holds only sides."""
    keys = [key for key in table.columns if key != label]
    named = filter(_named_like_fold, keys)
    if found := [key for key in named if any(column_key(text) in SIDE_NAMES for text in set(table.texts(key)))]:
        return found
    found = [key for key in keys if holds_sides(table, key)]
    if len(found) > 1:
        raise InputError(
            f"{table.name} has several possible split columns: {table.describe(found)}. "
            "Call the one that you mean split, or give it in a table of its own with --splits."
        )
    return found


def continued(stored: list[ProvidedFold], given: list[ProvidedFold], index: IdIndex) -> list[ProvidedFold]:
    """The `given` folds, with the stored sides of the items that they pass over. Another number of them starts anew."""
    if len(stored) != len(given):
        return given or stored
    matches = index.match(name for fold in given for name, _ in fold.members)
    named = {item for match in matches.values() for item in match.ids}
    return [
        replace(new, items={item: side for item, side in old.items.items() if item not in named})
        for old, new in zip(stored, given, strict=True)
    ]


def _named_like_fold(key: str) -> bool:
    return bool(FOLD_NAME.fullmatch(key)) or "split" in key or "fold" in key.replace("folder", "")


def assign_sides(
    folds: list[ProvidedFold],
    index: IdIndex,
    patients: Mapping[str, str],
    drop_leaked: bool,
    log: ImportLog,
) -> list[dict[str, str]]:
    """For each fold, the side of each item in it. `patients` holds the items of the dataset."""
    assigned, unknown, dropped = [], set(), 0
    for fold in folds:
        matches = index.match(name for name, _ in fold.members)
        unknown |= {name for name, match in matches.items() if not any(item in patients for item in match.ids)}
        pairs = {(item, side) for name, side in fold.members for item in matches[name].ids if item in patients}
        pairs |= {(item, side) for item, side in fold.items.items() if item in patients}
        sides_of: dict[str, set[str]] = defaultdict(set)
        for item, side in pairs:
            sides_of[patients[item]].add(side)
        sides = {item: side for item, side in pairs if side == max(sides_of[patients[item]], key=SIDES.index)}
        assigned.append(sides)
        dropped += len(pairs) - len(sides)
        if len(sides) < len(pairs) and not drop_leaked:
            log.problems.append(_leak(fold, sides_of))
        elif "train" not in sides.values():
            log.problems.append(
                f"The training part in {fold.name} has none of the items. It lists {listing(matches, 4)}; "
                f"the items are {listing(patients, 4)}. Check --splits."
            )
    if folds:
        log.notes.append(f"{counted(len(folds), 'provided fold')}: {listing((f.name for f in folds), 2)}.")
    if unknown:
        log.notes.append(
            f"The dataset lacks {counted(len(unknown), 'id')} of the folds: {listing(sorted(unknown), 3)}."
        )
    if absent := [item for item in patients if folds and not any(item in sides for sides in assigned)]:
        log.notes.append(f"In no provided fold: {counted(len(absent), 'item')} ({listing(absent, 3)}).")
    if dropped:
        log.notes.append(
            f"Dropped {counted(dropped, 'item')}, summed over folds, from parts that shared a patient with a "
            "test or validation part."
        )
    return assigned


def _leak(fold: ProvidedFold, sides_of: Mapping[str, set[str]]) -> str:
    groups: dict[str, list[str]] = defaultdict(list)
    for patient, sides in sorted(sides_of.items()):
        for first, second in combinations(sorted(sides, key=SIDES.index), 2):
            groups[f"both {first} and {second}"].append(patient)
    leaks = "; ".join(f"{len(names)} in {sides} ({listing(names, 12)})" for sides, names in sorted(groups.items()))
    return (
        f"Patients lie on more than one side in {fold.name}, which inflates scores: {leaks}. "
        "--drop-leaked keeps each in the test part only, else in validation."
    )


def _split_files(folder: Path) -> list[Path]:
    tables = [path for path in folder.glob("[!.~]*") if path.suffix.lower() in TABLE_SUFFIXES]
    files = [path for path in tables if not _CLAM_COMPANION.fullmatch(path.stem)]
    if not files:
        raise InputError(f"--splits {folder} holds no split table, such as splits_0.csv.")
    return sorted(files, key=lambda path: natural_order(path.name))


def _folds_of_table(table: Table, options: ColumnOptions, index: IdIndex) -> list[ProvidedFold]:
    if columns := fold_columns(table):
        option = options.id if column_key(options.id or "") in table.columns else None
        return folds_in_columns(table, choose_id_column(table, option, index), columns)
    sides = table.named(SIDE_NAMES)
    if not sides:
        raise InputError(
            f"--splits: {table.name} has the columns {listing(table.columns.values())}. A split table needs "
            "train, val and test columns of ids, or an id column and split or fold_0, fold_1, ... columns."
        )
    cells = [(row, row.text(key), SIDE_NAMES[key]) for key in sides for row in table.rows if row.value(key)]
    if all(text.casefold() in _FLAGS for _, text, _ in cells):
        ids = next((key for key in table.columns if key not in sides), None)
        cells = [(row, row.text(ids), side) for row, text, side in cells if text.casefold() == "true"]
    return [ProvidedFold(Path(table.name).name, [(name, side) for _, name, side in cells])]
