"""How a dataset's cohort was read, so that an update reads its tables and names alike."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from .ids import column_key

FOLDER_TARGET = "label"
"""The name of a target that came from no table."""
_COLUMN_IN_NOTE = re.compile(r"""(id|label|patient|site) from ('(?:[^'\\]|\\.)*'|"[^"]*")""")


@dataclass(frozen=True)
class CohortRules:
    target: str | None = None
    """The column that a search takes unless it names another."""
    columns: list[str] = field(default_factory=list)
    """Those whose values are stored."""
    roles: dict[str, str] = field(default_factory=dict)
    """The table's `id`, `patient` and `site` columns. Empty if there was no table."""
    classes: dict[str, list[str]] = field(default_factory=dict)
    """By column: what --classes chose."""
    patient_pattern: str | None = None
    patient_columns: list[str] = field(default_factory=list)
    """Those that were given by patient, and so hold for a patient's further slides."""
    rows_are_patients: bool = False
    """Whether the `id` column names patients."""
    labels_in_folders: bool = False
    splits_in_table: bool = False
    drop_leaked: bool = False
    test_sites: list[str] = field(default_factory=list)

    def column_named(self, name: str) -> str | None:
        """The stored column that the user means by `name`."""
        return next((column for column in self.columns if column_key(column) == column_key(name)), None)

    @classmethod
    def of_format_1(cls, has_labels: bool, notes: Sequence[str]) -> Self:
        """It named the table's columns only in a note."""
        note = next((note for note in notes if note.startswith("Columns: ")), "")
        roles = {role: ast.literal_eval(name) for role, name in _COLUMN_IN_NOTE.findall(note)}
        target = roles.pop("label", FOLDER_TARGET) if has_labels else None
        columns, by_patient = [target] if target else [], "id" in roles and roles["id"] == roles.get("patient")
        return cls(
            target,
            columns,
            roles,
            patient_columns=columns if by_patient else [],
            rows_are_patients=by_patient,
            labels_in_folders=has_labels and not roles,
        )
