"""The run folder: the single record of a search. Reading it needs neither torch nor Optuna."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...data_io.atomic_files import read_versioned
from ...data_io.errors import InputError
from ...data_io.table_file import read_arrow
from ..trial import Trial
from .findings import Findings
from .study_file import read_trials

if TYPE_CHECKING:
    from ...data_io.dataset import Fold
    from ..stats.predictions import Cases, Predictions, Scoring

RUN_FORMAT = 1
RUN_FILE = "run.json"
SPACE_FILE = "space.yaml"
SPLITS_FILE = "splits.arrow"
STUDY_FILE = "study.db"
FINDINGS_FILE = "findings.json"
LOCK_FILE = ".lock"
LOG_FILE = "search.log"
CODE_FOLDER = "code"
PREDICTIONS_FOLDER = "predictions"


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
    """How well sites alone give the class, if they do."""

    @property
    def fingerprints(self) -> set[str]:
        return {self.fingerprint, *(entry["fingerprint"] for entry in self.datasets.values())}


class Run:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        if not (self.path / RUN_FILE).is_file():
            raise InputError(f"{path} is not a run: it has no {RUN_FILE}. Give the --out folder of a search.")
        self.description = Description(**read_versioned(self.path / RUN_FILE, RUN_FORMAT))

    @property
    def objectives(self) -> list[str]:
        return self.description.space["objective"]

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

        table = read_arrow(self.predictions_path(number))
        logits = table["logits"].combine_chunks().values.to_numpy().reshape(table.num_rows, -1)
        return Predictions(table["split"].to_numpy(), table["item"].to_numpy(), logits)

    def cases(self, number: int) -> "Cases":
        return self.scoring.cases(self.predictions(number))

    @cached_property
    def scoring(self) -> "Scoring":
        """Items that the search may not read have the label -1."""
        import numpy as np

        from ..stats.predictions import Scoring

        table = read_arrow(self.path / SPLITS_FILE)
        position = {name: index for index, name in enumerate(self.description.classes)}
        labels = np.array([position.get(name, -1) for name in table["label"].to_pylist()])
        evaluation = self.description.space["evaluation"]
        return Scoring.of(labels, table["patient"].to_pylist(), evaluation["score_by"], evaluation["ece_bins"])

    @cached_property
    def folds(self) -> list["Fold"]:
        import numpy as np

        from ...data_io.dataset import SIDES, Fold

        table = read_arrow(self.path / SPLITS_FILE)
        columns = [np.array(table[name].to_pylist()) for name in table.column_names if name.startswith("split_")]
        return [Fold(*(np.flatnonzero(column == part) for part in SIDES)) for column in columns]
