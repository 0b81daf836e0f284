"""The options that every kind of ingest shares."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypedDict

from .columns import ColumnOptions

Location = str | Path


class CohortKeywords(TypedDict, total=False):
    """As the Python API takes them. Each is the command's option of the same name."""

    labels: Location | Sequence[Location] | None
    """One table or several to join. Without any, subfolders are the classes."""
    id_column: str | None
    label_column: str | None
    patient_column: str | None
    patient_pattern: str | None
    """A regular expression that finds the patient in a file name."""
    site_column: str | None
    classes: str | Sequence[str] | None
    """Selects and orders the labels."""
    splits: Location | None
    """A split table, or a folder of them."""
    drop_leaked: bool


@dataclass(frozen=True)
class CohortOptions:
    labels: Sequence[Path] = ()
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    classes: Sequence[str] | None = None
    splits: Path | None = None
    drop_leaked: bool = False
    patient_pattern: str | None = None
    bag_per_patient: bool = False

    @classmethod
    def of(cls, given: CohortKeywords, *, bag_per_patient: bool = False, mpp_column: str | None = None) -> Self:
        if unknown := given.keys() - CohortKeywords.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        labels, classes, splits = given.get("labels") or (), given.get("classes"), given.get("splits")
        if isinstance(classes, str):
            classes = next(csv.reader([classes], skipinitialspace=True)) or [""]
        return cls(
            labels=[Path(table).expanduser() for table in ([labels] if isinstance(labels, Location) else labels)],
            columns=ColumnOptions(
                id=given.get("id_column"),
                label=given.get("label_column"),
                patient=given.get("patient_column"),
                site=given.get("site_column"),
                mpp=mpp_column,
            ),
            classes=classes,
            splits=Path(splits).expanduser() if splits else None,
            drop_leaked=given.get("drop_leaked", False),
            patient_pattern=given.get("patient_pattern"),
            bag_per_patient=bag_per_patient,
        )
