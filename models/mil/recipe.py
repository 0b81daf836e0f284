"""The MIL task: a slide is a bag of feature vectors with one label."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

import torch

from ...data_io.dataset import Dataset, Indices, Kind
from ..calibration import Calibration
from ..config import OneOrMany
from ..task import Context, Inference, Progress, Recipe, Split, Weights
from .augmentations.none import NoAugmentation
from .checks import check_component
from .module_augmentation import AugmentationConfig
from .network import NetworkConfig
from .networks.dsmil import Dsmil
from .objective import Objective
from .predictor import NETWORK_PREFIX, STANDARDISER, Predictor
from .registry import REGISTERED, AnyAugmentation, AnyNetwork
from .stacking import bytes_for_one_stack, train_in_stacks
from .trainer import MilTrainer
from .training import MilTraining


class MilRecipe(Recipe):
    dataset_kind: ClassVar[Kind] = "bags"

    model: AnyNetwork = Dsmil()
    """The network that turns a bag into logits."""
    augmentation: Annotated[tuple[AnyAugmentation, ...], OneOrMany] = (NoAugmentation(),)
    """Applied in order to each training bag, afresh in each epoch."""
    training: MilTraining = MilTraining()
    """The optimiser, the loss and the preparation of the features."""
    calibration: Calibration = Calibration()
    """Ways to bring the probabilities closer to the observed frequencies."""

    @property
    def scales_temperature(self) -> bool:
        return self.calibration.temperature_scaling

    def gpu_bytes(self, dataset: Dataset, splits: Sequence[Split]) -> int:
        return bytes_for_one_stack(self._trainer(dataset, Context(seed=0, epoch_size=0)), splits)

    def check_on(self, dataset: Dataset) -> None:
        """Try any components from outside the registry on a small bag. Raises `InputError` for a wrong output."""
        for config in (self.model, *self.augmentation):
            if type(config) not in REGISTERED and isinstance(config, NetworkConfig | AugmentationConfig):
                check_component(config, dataset.feature_dim, len(dataset.classes))

    def train(self, dataset: Dataset, splits: Sequence[Split], context: Context) -> Iterator[Progress]:
        self.check_on(dataset)
        return train_in_stacks(self._trainer(dataset, context), splits)

    def infer(
        self, weights: Weights, classes: int, dataset: Dataset, items: Indices, device: str, embed: bool = True
    ) -> Inference:
        predictions = self.predictor(weights, dataset.feature_dim, classes, device).predict(dataset, items, embed)
        return Inference(predictions.logits.numpy().reshape(-1, classes), predictions.embeddings.numpy())

    def predictor(self, weights: Weights, features: int, classes: int, device: str) -> Predictor:
        with torch.random.fork_rng([]):
            module = self.model.build(features, classes)
        own = [name for name in weights if name.startswith(NETWORK_PREFIX)]
        module.load_state_dict({name.removeprefix(NETWORK_PREFIX): weights[name] for name in own})
        standardiser = weights[STANDARDISER].to(device) if self.training.standardise else None
        return Predictor(module.to(device).eval(), standardiser, self._objective(), self.model, torch.device(device))

    def _trainer(self, dataset: Dataset, context: Context) -> MilTrainer:
        return MilTrainer(self.model, self.augmentation, self.training, self._objective(), dataset, context)

    def _objective(self) -> Objective:
        return Objective(self.training.loss, self.calibration)
