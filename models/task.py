"""The interface through which the search, the rerun and prediction meet a task."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from ..data_io.dataset import Dataset, Indices, Kind
from .config import Config

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Split:
    """The items that one model trains on, and those that it then predicts."""

    number: int
    train: Indices
    held_out: Indices


@dataclass(frozen=True)
class Context:
    """What training needs beside the recipe. All randomness comes from (`seed`, split number)."""

    seed: int
    epoch_size: int
    """Items per epoch for every split: the search's largest training part. Shorter parts redraw items."""
    device: str = "cpu"
    keep_weights: bool = False
    fetched: Mapping[str, Path] = field(default_factory=dict)
    """Where this machine has the files that `Recipe.fetch` gave, perhaps on another."""


@dataclass(frozen=True)
class Progress:
    """One split's held-out logits after `fraction` of its training. Their softmax gives the probabilities."""

    split: int
    fraction: float
    logits: NDArray[np.float32]
    diagnostics: dict[str, float] = field(default_factory=dict)
    weights: Weights | None = None
    """All that `Recipe.infer` needs, on the CPU. Given when `fraction` is 1 and the context asks for it."""


@dataclass(frozen=True)
class Inference:
    """A trained model's view of some items, a row each."""

    logits: NDArray[np.float32]
    embeddings: NDArray[np.float32]


class Diverged(Exception):
    """Training produced a loss, weights or logits that are not finite."""


class Recipe(Config):
    """A task's whole config. Its fields are `model`, `augmentation`, `training` and `calibration`."""

    dataset_kind: ClassVar[Kind]

    dataset: str | None = None
    """In a search over several datasets, the folder name of the one to train on. By default the first."""

    def ignored(self) -> dict[str, str]:
        return {} if self.dataset else {"dataset": "it names none"}

    @property
    @abstractmethod
    def scales_temperature(self) -> bool:
        """Whether `fitting.fit` keeps some training patients aside to fit a temperature."""

    @property
    def memory_bytes(self) -> int:
        """What one training may need, which bounds how many run at once."""
        return 2 * 2**30

    def gpu_bytes(self, dataset: Dataset, splits: Sequence[Split]) -> int:
        """The same on a GPU, which bounds how many share one."""
        return self.memory_bytes

    def check_on(self, dataset: Dataset) -> None:
        """Raise `InputError` for what would fail every trial, before any starts."""

    def fetch(self) -> dict[str, Path]:
        """Download the files that training needs, once, before any trial. Raises `InputError` if that fails."""
        return {}

    @abstractmethod
    def train(self, dataset: Dataset, splits: Sequence[Split], context: Context) -> Iterator[Progress]:
        """Train one model per split, reading the labels of training items only.

        Callers use `fitting.fit`, which adds temperature scaling.
        Every split ends with a `Progress` whose fraction is 1. A slow task also reports each epoch before.
        """

    @abstractmethod
    def infer(
        self, weights: Weights, classes: int, dataset: Dataset, items: Indices, device: str, embed: bool = True
    ) -> Inference:
        """Apply weights that `train` gave to items that need no labels. Downloads nothing.

        Without `embed` the embeddings may have no columns, as they can take gigabytes.
        """
