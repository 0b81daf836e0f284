"""The model that a rerun leaves: an ensemble and its temperature, stored as safetensors and JSON."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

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
from ...models.task import Weights
from ...spaces.own_code import require_code
from ...spaces.tasks import TASKS
from ..record.read import CODE_FOLDER
from ..slides.settings import differences

MODEL_FORMAT = 1
MODEL_FOLDER = "model"
_CARD_FILE = "model.json"
_WEIGHTS_FILE = "weights.safetensors"
_VALUES_AT_ONCE = 2**29
_EXTRACTION = ("encoder", "patch_size", "mpp", "max_side", "white_level", "extraction", "bag_per_patient")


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
    format_version: int = MODEL_FORMAT


def describe_inputs(dataset: Dataset) -> dict[str, Any]:
    known = {key: dataset.provenance[key] for key in _EXTRACTION if dataset.provenance.get(key) is not None}
    return known | ({"feature_dim": dataset.feature_dim} if dataset.kind == "bags" else {})


@dataclass(frozen=True)
class FrozenModel:
    card: Card
    members: list[Weights]

    @staticmethod
    def load(path: Path | str) -> "FrozenModel":
        """From a rerun's folder, or the `model` folder in it."""
        folder = Path(path) if (Path(path) / _CARD_FILE).exists() else Path(path) / MODEL_FOLDER
        if not (folder / _CARD_FILE).exists():
            raise InputError(f"{path} holds no model. Give the --out folder of a rerun, or one config's folder in it.")
        card = Card(**read_versioned(folder / _CARD_FILE, MODEL_FORMAT))
        require_code(card.code, folder / CODE_FOLDER)
        members: dict[int, Weights] = defaultdict(dict)
        for key, tensor in load_file(folder / _WEIGHTS_FILE).items():
            member, name = key.split("/", 1)
            members[int(member)][name] = tensor
        return FrozenModel(card, [members[number] for number in sorted(members)])

    def save(self, folder: Path) -> None:
        folder.mkdir()
        write_json(folder / _CARD_FILE, asdict(self.card))
        tensors = {
            f"{number}/{name}": tensor.clone(memory_format=torch.contiguous_format)
            for number, weights in enumerate(self.members)
            for name, tensor in weights.items()
        }
        save_file(tensors, folder / _WEIGHTS_FILE, metadata={"histotune": version("histotune")})

    @property
    def kind(self) -> Any:
        return TASKS[self.card.task].recipe.dataset_kind

    def logits(self, dataset: Dataset, on_progress: OnProgress | None = None) -> NDArray[np.float32]:
        """A row per item: the members' mean, over the temperature."""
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
        return np.asarray(total / (len(self.members) * self.card.temperature), dtype=np.float32)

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
        given = describe_inputs(dataset)
        ours, theirs = self.card.inputs.get("extraction"), given.get("extraction")
        problems = [
            f"The model was trained with {key} {self.card.inputs[key]!r}, and the input has {given[key]!r}. "
            "Prepare it the way the training data was."
            for key in ("feature_dim", "encoder", "white_level", *(() if ours and theirs else ("patch_size", "mpp")))
            if key in given
            and key in self.card.inputs
            and str(given[key]).lower() != str(self.card.inputs[key]).lower()
        ]
        if ours and theirs and not problems and (changed := differences(ours, theirs)):
            problems.append(
                f"The model's training slides and the input were extracted differently: {'; '.join(changed)}. "
                "Ingest the slides as those were, or give `predict` the slide files."
            )
        if self.card.inputs.get("bag_per_patient") and len(set(dataset.patients)) < len(dataset):
            problems.append(
                "The model takes one bag for each patient, and the input has several slides of one. "
                "Ingest it with --bag-per-patient, and give that dataset."
            )
        if problems:
            raise InputError(*problems)


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
