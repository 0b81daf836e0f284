"""The options that every kind of ingest shares with `update`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict

from .cells import TableSource, table_source
from .classes import as_names
from .columns import ColumnOptions
from .errors import InputError, listing

if TYPE_CHECKING:
    from pandas import DataFrame

Location = str | Path
type GivenTable = Location | DataFrame


class CohortKeywords(TypedDict, total=False):
    """As the Python API takes them. Each is the command's option of the same name."""

    labels: GivenTable | Sequence[GivenTable] | None
    """One table or several to join. Without any, subfolders are the classes."""
    id_column: str | None
    label_column: str | Sequence[str] | None
    """The default target. More than one is an error."""
    patient_column: str | None
    patient_pattern: str | None
    """A regular expression that finds the patient in a file name."""
    site_column: str | None
    classes: str | Sequence[str] | None
    """Selects and orders the default target's labels."""
    test_sites: str | Sequence[str] | None
    """The hospitals whose patients are the test part. An empty list takes an earlier one back."""
    splits: GivenTable | None
    """A split table, or a folder of them."""
    drop_leaked: bool


@dataclass(frozen=True)
class CohortOptions:
    labels: Sequence[TableSource] = ()
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    classes: Sequence[str] | None = None
    splits: TableSource | None = None
    drop_leaked: bool = False
    patient_pattern: str | None = None
    bag_per_patient: bool = False
    test_sites: Sequence[str] | None = None

    @classmethod
    def of(cls, given: CohortKeywords, *, bag_per_patient: bool = False, mpp_column: str | None = None) -> Self:
        if unknown := given.keys() - CohortKeywords.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        classes, splits, test_sites = given.get("classes"), given.get("splits"), given.get("test_sites")
        return cls(
            labels=_tables(given.get("labels")),
            columns=ColumnOptions(
                id=given.get("id_column"),
                label=_one_label_column(given.get("label_column")),
                patient=given.get("patient_column"),
                site=given.get("site_column"),
                mpp=mpp_column,
            ),
            classes=None if classes is None else as_names(classes) or ([""] if isinstance(classes, str) else None),
            splits=None if splits is None else table_source(splits),
            drop_leaked=given.get("drop_leaked", False),
            patient_pattern=given.get("patient_pattern"),
            bag_per_patient=bag_per_patient,
            test_sites=None if test_sites is None else as_names(test_sites),
        )


def _tables(given: GivenTable | Sequence[GivenTable] | None) -> list[TableSource]:
    if given is None:
        return []
    return (
        [table_source(given)]
        if isinstance(given, str) or not isinstance(given, Sequence)
        else [*map(table_source, given)]
    )


def _one_label_column(given: str | Sequence[str] | None) -> str | None:
    names = [given] if isinstance(given, str) else given or []
    if len(names) > 1:
        raise InputError(
            f"--label-column is given {len(names)} times ({listing(names)}), and sets the one default target. Give it "
            "once or not at all: every column is stored, and `search --target` picks one."
        )
    return names[0] if names else None
