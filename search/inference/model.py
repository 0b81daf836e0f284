"""The model that a rerun leaves: an ensemble and its recalibration, stored as safetensors and JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from ...data_io.atomic_files import read_versioned, write_json
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ...data_io.progress import OnProgress
from ...models.allocator import memory_reused
from ...models.fitting import apply
from ...models.scores import Floats
from ...models.task import Weights
from ...spaces.own_code import require_code
from ...spaces.tasks import TASKS
from ..record.read import CODE_FOLDER
from ..stats.predictions import Rules
from ..stats.recalibration import Recalibration
from .inputs import check_inputs, check_moments
from .moments import FeatureMoments
from .rows import PredictionRow, probability_columns

MODEL_FORMAT = 2
MODEL_FOLDER = "model"
_CARD_FILE = "model.json"
_WEIGHTS_FILE = "weights.safetensors"
_MOMENTS_FILE = "moments.safetensors"
_VALUES_AT_ONCE = 2**29


@dataclass(frozen=True)
class Card:
    """The content of `model.json`. It names no slide or patient."""

    task: str
    config: dict[str, Any]
    classes: list[str]
    temperature: float
    inputs: dict[str, Any]
    """What is known of the training data: `feature_dim`, `encoder`, and how it was extracted or decoded."""
    score_by: str
    ece_bins: int
    synthetic: bool
    code: dict[str, str]
    """The hashes of the user's own files that the model needs."""
    intercepts: Sequence[float]
    """Added to the logits after the temperature has divided them."""
    positive: str | None
    class_shares: Sequence[float] | None
    """As in `Rules`."""
    patients_known: bool
    target: str | None = None
    """The name of the column that it predicts."""
    for_deployment: bool = False
    """Trained on all patients, so that it has no test score of its own."""
    format_version: int = MODEL_FORMAT

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if stored["format_version"] == 1:
            classes = stored["classes"]
            stored = stored | {
                "intercepts": [0.0] * len(classes),
                "positive": classes[1] if len(classes) == 2 else None,
                "class_shares": None,
                "patients_known": True,
            }
        return cls(**stored)

    @property
    def rules(self) -> Rules:
        shares = tuple(self.class_shares) if self.class_shares else None
        return Rules(self.ece_bins, self.classes.index(self.positive) if self.positive else 1, shares)

    def columns(self, probabilities: Floats) -> Iterator[PredictionRow]:
        return probability_columns(probabilities, self.rules.predicted(probabilities), self.classes)

    @property
    def threshold(self) -> float | None:
        return self.rules.threshold if self.positive else None


@dataclass(frozen=True)
class FrozenModel:
    card: Card
    members: list[Weights]
    moments: FeatureMoments | None
    """None for images, and in format 1."""

    @staticmethod
    def load(path: Path | str, *, same_encoder: bool = False) -> "FrozenModel":
        """From a rerun's folder, or the `model` folder in it. `same_encoder` is the user's word for the inputs."""
        folder = Path(path) if (Path(path) / _CARD_FILE).exists() else Path(path) / MODEL_FOLDER
        if not (folder / _CARD_FILE).exists():
            raise InputError(f"{path} holds no model. Give the --out folder of a rerun, or one config's folder in it.")
        card = Card.from_json(read_versioned(folder / _CARD_FILE, MODEL_FORMAT))
        checks_moments = (folder / _MOMENTS_FILE).exists() and not same_encoder
        moments = FeatureMoments.load(folder / _MOMENTS_FILE) if checks_moments else None
        require_code(card.code, folder / CODE_FOLDER)
        members: dict[int, Weights] = defaultdict(dict)
        for key, tensor in load_file(folder / _WEIGHTS_FILE).items():
            member, name = key.split("/", 1)
            members[int(member)][name] = tensor
        return FrozenModel(card, [members[number] for number in sorted(members)], moments)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        write_json(folder / _CARD_FILE, asdict(self.card))
        tensors = {
            f"{number}/{name}": tensor.clone(memory_format=torch.contiguous_format)
            for number, weights in enumerate(self.members)
            for name, tensor in weights.items()
        }
        save_file(tensors, folder / _WEIGHTS_FILE, metadata={"histotune": version("histotune")})
        if self.moments:
            self.moments.save(folder / _MOMENTS_FILE)

    @property
    def kind(self) -> Any:
        return TASKS[self.card.task].recipe.dataset_kind

    def logits(self, dataset: Dataset, on_progress: OnProgress | None = None) -> NDArray[np.float32]:
        """A row per item: the members' mean, recalibrated."""
        self._check_inputs(dataset)
        # All members see a part before the next, so that a dataset larger than memory is read once.
        part_of = np.cumsum(dataset.shapes.prod(axis=1)) // _VALUES_AT_ONCE
        parts = np.split(np.arange(len(dataset)), np.flatnonzero(np.diff(part_of)) + 1)
        total = np.zeros((len(dataset), len(self.card.classes)))
        with memory_reused():
            for done, (items, weights) in enumerate(product(parts, self.members), start=1):
                total[items] += apply(self._recipe, weights, len(self.card.classes), dataset, items, _device()).logits
                if on_progress:
                    on_progress(done, len(parts) * len(self.members))
        return Recalibration(self.card.temperature, tuple(self.card.intercepts))(total / len(self.members))

    @cached_property
    def predictors(self) -> list[Any]:
        """The members of a MIL model, ready to be run on single bags."""
        shape = self.card.inputs["feature_dim"], len(self.card.classes)
        return [self._recipe.predictor(weights, *shape, _device()) for weights in self.members]

    @cached_property
    def _recipe(self) -> Any:
        return TASKS[self.card.task].recipe.model_validate(self.card.config)

    def _check_inputs(self, dataset: Dataset) -> None:
        if dataset.kind != self.kind:
            raise InputError(f"The model takes {self.kind}, and the input holds {dataset.kind}.")
        check_inputs(self.card.inputs, dataset)
        check_moments(self.card.inputs, self.moments, dataset)


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
