"""The run folder: the single record of a search. Reading it needs neither torch nor Optuna."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...data_io.atomic_files import read_versioned
from ...data_io.errors import InputError
from ...data_io.ids import name_patients
from ...data_io.table_file import read_arrow
from ..terms import Terms
from ..trial import Trial
from .findings import Findings
from .study_file import read_trials

if TYPE_CHECKING:
    from ...data_io.dataset import Dataset, Fold
    from ..stats.predictions import Cases, Predictions
    from ..stats.scoring import Scoring

RUN_FORMAT = 2
RUN_FILE = "run.json"
SPACE_FILE = "space.yaml"
SPLITS_FILE = "splits.arrow"
STUDY_FILE = "study.db"
FINDINGS_FILE = "findings.json"
LOCK_FILE = ".lock"
LOG_FILE = "search.log"
CODE_FOLDER = "code"
PREDICTIONS_FOLDER = "predictions"
BY_SITE_FILE = "sites-held-out.arrow"


@dataclass(frozen=True)
class Description:
    """The content of `run.json`."""

    format_version: int
    key: str
    """Names the search in MLflow, wherever its folder moves."""
    name: str
    created: float
    dataset: str
    dataset_name: str
    fingerprint: str
    synthetic: bool
    classes: list[str]
    space: dict[str, Any]
    """The resolved space, as in `space.yaml`."""
    trials: int
    splits_hash: str
    tracking_uri: str | None
    """None for the store beside the run folder."""
    versions: dict[str, str]
    datasets: dict[str, dict[str, str]] = field(default_factory=dict)
    """The `path` and `fingerprint` of each dataset that the recipes name."""
    code: dict[str, str] = field(default_factory=dict)
    """A hash of each of the user's own files, which are kept in `CODE_FOLDER`."""
    site_signal: dict[str, float] | None = None
    """How well sites alone give the class, if they do: the first fields of `SiteCheck`."""
    patients_known: bool | None = None
    """None in format 1, which did not record it."""
    folds_overlap: bool = False
    """Whether the search runs without TPE and racing for that reason."""
    began_in_format_1: bool = False
    """Such a run resumes under that format's defaults."""
    target: str | None = None
    """None in format 1, whose datasets had one."""
    dataset_version: int = 1

    @property
    def fingerprints(self) -> set[str]:
        return {self.fingerprint, *(entry["fingerprint"] for entry in self.datasets.values())}


class Run:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        if not (self.path / RUN_FILE).is_file():
            raise InputError(f"{path} is not a run: it has no {RUN_FILE}. Give the --out folder of a search.")
        self.description = _description(read_versioned(self.path / RUN_FILE, RUN_FORMAT))

    @property
    def objectives(self) -> list[str]:
        return self.description.space["objective"]

    @cached_property
    def terms(self) -> Terms:
        known = self.description.patients_known
        if known is None:
            known = name_patients(self._items["id"].to_pylist(), self._items["patient"].to_pylist())
        return Terms.of(self.description.space, known)

    def trials(self) -> list[Trial]:
        return read_trials(self.path / STUDY_FILE)

    def findings(self) -> Findings | None:
        """As they were last stored."""
        path = self.path / FINDINGS_FILE
        return Findings.from_json(json.loads(path.read_bytes())) if path.exists() else None

    def predictions_path(self, number: int) -> Path:
        return self.path / PREDICTIONS_FOLDER / f"{number:05}.arrow"

    def predictions(self, number: int) -> "Predictions":
        from ..stats.predictions import Predictions

        return Predictions.from_table(read_arrow(self.predictions_path(number)))

    def cases(self, number: int) -> "Cases":
        return self.scoring.cases(self.predictions(number))

    @cached_property
    def scoring(self) -> "Scoring":
        """Items that the search may not read have the label -1."""
        import numpy as np

        from ..stats.scoring import Scoring

        table = self._items
        position = {name: index for index, name in enumerate(self.description.classes)}
        labels = np.array([position.get(name, -1) for name in table["label"].to_pylist()])
        patients = np.array(table["patient"].to_pylist())
        sites = np.array(table["site"].to_pylist()) if "site" in table.column_names else None
        return Scoring.of(self.description.space, self.description.classes, labels, patients, sites, self.folds)

    @cached_property
    def folds(self) -> list["Fold"]:
        import numpy as np

        from ...data_io.dataset import SIDES, Fold

        table = self._items
        columns = [np.array(table[name].to_pylist()) for name in table.column_names if name.startswith("split_")]
        return [Fold(*(np.flatnonzero(column == part) for part in SIDES)) for column in columns]

    def as_searched(self, dataset: "Dataset") -> "Dataset | None":
        """The version of `dataset` that this run searched, narrowed to its target. None if it has no such version."""
        about = self.description
        return dataset.as_it_was(about.fingerprints, about.target, about.space.get("classes"))

    @cached_property
    def marks(self) -> list[str]:
        """What each item is known by in the dataset's record of the seal. Format 1 has only the patient."""
        from ..planning.seal_log import patient_mark

        if "marks" in self._items.column_names:
            return self._items["marks"].to_pylist()
        return list(map(patient_mark, self._items["patient"].to_pylist()))

    @cached_property
    def _items(self) -> pa.Table:
        return read_arrow(self.path / SPLITS_FILE)


def _description(stored: dict[str, Any]) -> Description:
    """What format 1 always did is spelt out in the settings that now choose it."""
    if stored["format_version"] > 1:
        return Description(**stored)
    classes, space = stored["classes"], stored["space"]
    positive, evaluation = classes[1] if len(classes) == 2 else None, space["evaluation"] | {"recalibrate": False}
    space = space | {"positive": positive, "evaluation": evaluation}
    return Description(**stored | {"space": space, "began_in_format_1": True})
