"""A slide's microns per pixel: what its file states, what the user gives, and which of them holds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

from ..cells import TABLE_SUFFIXES, table_source
from ..cohort_options import CohortOptions
from ..columns import choose_id_column, named_column
from ..errors import InputError, listing
from ..ids import IdIndex
from ..import_log import ImportLog
from ..sources import BadFileError
from ..statements import label_table

if TYPE_CHECKING:
    from pandas import DataFrame

# From beyond a 100x objective to a 1.25x one. Print resolutions lie far above, and so do 10, 20 and 40.
FINEST_MPP, COARSEST_MPP = 0.05, 8.0
_RULE = f"a scan has {FINEST_MPP:g} to {COARSEST_MPP:g} microns per pixel (about 0.5 at 20x and 0.25 at 40x)"
_REMEDY = "give the true value with --mpp (one number, or a column of the label table)"
_TOLERANCE = 0.02

type MppOption = float | str | Path | DataFrame | None
"""One value, the name of a column of the label table, or a table with an `mpp` column."""


class NoResolutionError(BadFileError):
    """The slide could be read, if the user said what size its pixels are."""


@dataclass(frozen=True)
class GivenMpp:
    """A table's cell is meant for this slide, and `overrides` its file. One value for all only fills gaps."""

    value: float | None = None
    overrides: bool = False

    def settle(self, stated: Sequence[float] | None) -> float:
        fault = _fault(stated)
        if self.value is not None and (self.overrides or fault):
            return self.value
        if fault or not stated:
            raise NoResolutionError(f"{fault}: {_REMEDY}")
        return stated[0]

    def remarks(self, mpp: float) -> tuple[str, ...]:
        if self.value is None or math.isclose(self.value, mpp, rel_tol=_TOLERANCE):
            return ()
        return (f"kept the resolution in the file, since --mpp {self.value:g} is for slides that state none",)


def mpp_column(option: MppOption) -> str | None:
    """The column of the label table that the option names, if it names one."""
    if isinstance(option, str) and _number(option) is None and not option.lower().endswith(TABLE_SUFFIXES):
        return option
    return None


def given_mpps(option: MppOption, paths: Mapping[str, str], cohort: CohortOptions) -> dict[str, GivenMpp]:
    """What the option says of each slide. `paths` is as in `IdIndex`."""
    if option is None:
        return dict.fromkeys(paths, GivenMpp())
    if isinstance(option, Real | str) and (value := _number(str(option))) is not None:
        if not _is_plausible(value):
            raise InputError(f"--mpp {value:g} is not possible: {_RULE}.")
        return dict.fromkeys(paths, GivenMpp(value))
    column = mpp_column(option)
    if column is None:
        column, columns = "mpp", replace(cohort.columns, id=None, mpp="mpp")
        cohort = CohortOptions([table_source(option)], columns)  # pyright: ignore[reportArgumentType]
    elif not cohort.labels:
        raise InputError(
            f"--mpp {option} is not a number, and there is no label table of which it could be a column. "
            "Give microns per pixel, such as 0.25, or the path of a table with the columns slide_id and mpp."
        )
    values = _column_values(column, IdIndex(paths), cohort)
    return {slide: GivenMpp(values.get(slide), overrides=True) for slide in paths}


def _column_values(name: str, index: IdIndex, cohort: CohortOptions) -> dict[str, float]:
    table = label_table(cohort, index)
    assert table
    column = named_column(table, "--mpp", name)
    table.texts(column)  # Refuses a name that several columns have.
    names = table.texts(choose_id_column(table, cohort.columns.id, index))
    matches, log = index.match(names), ImportLog()
    if not any(match.ids for match in matches.values()):
        raise InputError(
            f"--mpp: no id of {table.name} ({listing(names, 4)}) matches a slide ({listing(index.ids, 4)}). "
            "Call the column of file names slide_id."
        )
    places: dict[str, dict[float, str]] = defaultdict(dict)
    for item_name, row in zip(names, table.rows, strict=True):
        if not matches[item_name].ids or (text := row.value(column)) is None:
            continue
        value = _number(text)
        if value is None or not _is_plausible(value):
            log.problems.append(
                f"{row.place}: {table.columns[column]} is {text!r}, but {_RULE}. "
                "Write the number alone, or empty the cell to use the resolution in the file."
            )
            continue
        for item in matches[item_name].ids:
            places[item][value] = row.place
    for item, found in places.items():
        if len(found) > 1:
            values = listing(f"{value:g} ({place})" for value, place in found.items())
            log.problems.append(f"{item} has more than one resolution: {values}. Correct the table.")
    log.raise_problems()
    return {item: next(iter(found)) for item, found in places.items()}


def _fault(stated: Sequence[float] | None) -> str | None:
    if not stated:
        return "states no resolution"
    x, y = stated
    if not _is_plausible(x):
        return f"claims {x:.4g} microns per pixel, which no scan has"
    if not math.isclose(x, y, rel_tol=_TOLERANCE):
        return f"claims pixels of {x:.4g} by {y:.4g} microns, which are not square"
    return None


def _is_plausible(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP


def _number(text: str) -> float | None:
    """No resolution reaches a thousand, so a comma is a decimal comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
