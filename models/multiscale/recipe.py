"""The multi-scale task: consistency training of an image classifier (Han et al.)."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch

from ...data_io.dataset import Dataset, Indices, Kind
from ..allocator import memory_reused
from ..backbones.pretrained import RANDOM, portable_name, weights_file
from ..config import OneOrMany
from ..memory import is_out_of_memory
from ..precision import product_dtype
from ..task import Context, Inference, Progress, Recipe, Split, Weights
from .augmentation import Augmentation, NoImageAugmentation
from .cache import RowCache
from .feed import Feed
from .inference import apply_network
from .network import MultiscaleModel, Network
from .objective import BatchCalibration
from .optimisation import MultiscaleTraining
from .randomness import seeded_torch
from .trainer import ImageTrainer

_SHARES_OF_MEMORY = (1, 0.5, 0.1)


class MultiscaleRecipe(Recipe):
    dataset_kind: ClassVar[Kind] = "images"

    model: MultiscaleModel = MultiscaleModel()
    """The backbone, the views and the heads."""
    augmentation: Annotated[tuple[Augmentation, ...], OneOrMany] = (NoImageAugmentation(),)
    """One augmentation, or several that are applied in order."""
    training: MultiscaleTraining = MultiscaleTraining()
    """The optimiser and its schedule."""
    calibration: BatchCalibration = BatchCalibration.model_validate({})
    """Calibration methods, which can all be combined."""

    @property
    def scales_temperature(self) -> bool:
        return self.calibration.temperature_scaling

    @property
    def memory_bytes(self) -> int:
        return int(self.training.memory_gb * 1e9)

    def fetch(self) -> dict[str, Path]:
        model = self.model
        _try_backbone(model.backbone, model.weights, model.image_size, model.trainable_stages)
        if model.weights == RANDOM:
            return {}
        return {portable_name(model.backbone, model.weights): weights_file(model.backbone, model.weights)}

    def train(self, dataset: Dataset, splits: Sequence[Split], context: Context) -> Iterator[Progress]:
        file = context.fetched.get(portable_name(self.model.backbone, self.model.weights), self.model.weights)
        recipe = self.model_copy(update={"model": self.model.model_copy(update={"weights": str(file)})})
        with memory_reused():
            for split in splits:
                yield from _train_within_memory(recipe, dataset, split, context)

    def infer(
        self, weights: Weights, classes: int, dataset: Dataset, items: Indices, device: str, embed: bool = True
    ) -> Inference:
        with memory_reused(), seeded_torch(np.random.default_rng(0), torch.device(device)):
            network = self.build_network(classes, torch.device(device), weights)
            # Each item is seen once, so a cache with no budget will do.
            return apply_network(network, Feed(dataset, self.model, network.backbone, RowCache()), items)

    def build_network(self, classes: int, device: torch.device, saved: Weights | None = None) -> Network:
        return Network(self.model, classes, device, product_dtype(self.training.precision, device), saved)


def _train_within_memory(
    recipe: MultiscaleRecipe, dataset: Dataset, split: Split, context: Context
) -> Iterator[Progress]:
    """Out of memory, start again on a smaller budget, which recomputes more and gives the same weights."""
    reported = 0
    for share in _SHARES_OF_MEMORY:
        try:
            epochs = ImageTrainer(recipe, dataset, split, context, share).run()
            for progress in islice(epochs, reported, None):
                reported += 1
                yield progress
            return
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error) or share == _SHARES_OF_MEMORY[-1]:
                raise


@cache
def _try_backbone(backbone: str, weights: str, image_size: int, trainable_stages: int | Literal["all"]) -> None:
    """Building a network fetches its weights, and shows that they, the size and the stages suit the backbone."""
    model = MultiscaleModel(
        backbone=backbone, weights=weights, image_size=image_size, trainable_stages=trainable_stages
    )
    cpu = torch.device("cpu")
    with seeded_torch(np.random.default_rng(0), cpu):
        Network(model, 2, cpu, torch.float32, None)
