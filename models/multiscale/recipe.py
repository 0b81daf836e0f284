"""The multi-scale task: consistency training of an image classifier (Han et al.)."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch

from ...data_io.dataset import Dataset, Indices, Kind
from ..allocator import memory_reused
from ..config import OneOrMany
from ..precision import product_dtype
from ..task import Context, Inference, Progress, Recipe, Split, Weights
from .augmentation import Augmentation, NoAugmentation
from .cache import RowCache
from .feed import Feed
from .inference import apply_network
from .network import MultiscaleModel, Network
from .objective import BatchCalibration
from .optimisation import MultiscaleTraining
from .randomness import seeded_torch
from .trainer import Trainer


class MultiscaleRecipe(Recipe):
    dataset_kind: ClassVar[Kind] = "images"

    model: MultiscaleModel = MultiscaleModel()
    """The backbone, the views and the heads."""
    augmentation: Annotated[tuple[Augmentation, ...], OneOrMany] = (NoAugmentation(),)
    """One augmentation, or several that are applied in order."""
    training: MultiscaleTraining = MultiscaleTraining()
    """The optimiser and its schedule."""
    calibration: BatchCalibration = BatchCalibration.model_validate({})
    """Calibration methods, which can all be combined."""

    @property
    def memory_bytes(self) -> int:
        return int(self.training.memory_gb * 1e9)

    def fetch(self) -> None:
        model = self.model
        _try_backbone(model.backbone, model.weights, model.image_size, model.trainable_stages)

    def train(self, dataset: Dataset, splits: Sequence[Split], context: Context) -> Iterator[Progress]:
        with memory_reused():
            for split in splits:
                yield from Trainer(self, dataset, split, context).run()

    def infer(self, weights: Weights, classes: int, dataset: Dataset, items: Indices, device: str) -> Inference:
        with memory_reused(), seeded_torch(np.random.default_rng(0), torch.device(device)):
            network = self.build_network(classes, torch.device(device), weights)
            # Each item is seen once, so a cache with no budget will do.
            return apply_network(network, Feed(dataset, self.model, network.backbone, RowCache()), items)

    def build_network(self, classes: int, device: torch.device, saved: Weights | None = None) -> Network:
        return Network(self.model, classes, device, product_dtype(self.training.precision, device), saved)


@cache
def _try_backbone(backbone: str, weights: str, image_size: int, trainable_stages: int | Literal["all"]) -> None:
    """Building a network fetches its weights, and shows that they, the size and the stages suit the backbone."""
    model = MultiscaleModel(
        backbone=backbone, weights=weights, image_size=image_size, trainable_stages=trainable_stages
    )
    cpu = torch.device("cpu")
    with seeded_torch(np.random.default_rng(0), cpu):
        Network(model, 2, cpu, torch.float32, None)
