"""Training one split's network, epoch by epoch."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch.nn.functional import one_hot

from ...data_io.dataset import Dataset, Indices
from ..memory import available_gpu_memory
from ..task import Context, Diverged, Progress, Split
from .augmentation import Augmentation
from .cache import PROCESS_CACHE
from .checkpointing import Checkpointing, activation_bytes
from .feed import Feed
from .inference import apply_network
from .network import MultiscaleModel, Network
from .objective import BatchCalibration, loss_terms
from .optimisation import MultiscaleTraining
from .randomness import seeded_torch

_PROCESS_BYTES = 1.2e9
"""Python, torch and the search's libraries."""
_BYTES_PER_PARAMETER = 28
"""A weight, its gradient, Adam's two moments, and the converted and folded copies."""


class TrainingSettings(Protocol):
    """What the trainer reads of a recipe."""

    model: MultiscaleModel
    augmentation: tuple[Augmentation, ...]
    training: MultiscaleTraining
    calibration: BatchCalibration

    @property
    def memory_bytes(self) -> int: ...

    def build_network(self, classes: int, device: torch.device) -> Network: ...


class ImageTrainer:
    def __init__(
        self, recipe: TrainingSettings, dataset: Dataset, split: Split, context: Context, share_of_memory: float = 1
    ) -> None:
        self.share_of_memory = share_of_memory
        self.recipe, self.dataset, self.split, self.context = recipe, dataset, split, context
        self.device = torch.device(context.device)
        # Separate streams, so that configs which differ in augmentation still see the same batches.
        streams = np.random.default_rng([context.seed, split.number]).spawn(3)
        self.torch_rng, self.order_rng, self.augmentation_rng = streams
        with seeded_torch(self.torch_rng, self.device):
            self.network = recipe.build_network(len(dataset.classes), self.device)
        self.feed = Feed(dataset, recipe.model, self.network.backbone, PROCESS_CACHE)
        self.batches = math.ceil(context.epoch_size / recipe.training.batch_size)
        self.checkpointing = self._plan_memory()
        self.optimiser = recipe.training.build_optimiser(self.network)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser, partial(recipe.training.rate_share, steps=self.batches * recipe.training.epochs)
        )

    def run(self) -> Iterator[Progress]:
        epochs = self.recipe.training.epochs
        for epoch in range(1, epochs + 1):
            with seeded_torch(self.torch_rng, self.device):
                diagnostics = self._train_epoch()
                logits = apply_network(self.network, self.feed, self.split.held_out).logits
            tensors = self.network.modules.state_dict().values()
            if not (np.isfinite(logits).all() and all(tensor.sum().isfinite() for tensor in tensors)):
                raise Diverged(f"Split {self.split.number} has weights or logits that are not finite.")
            weights = self.network.weights() if epoch == epochs and self.context.keep_weights else None
            yield Progress(self.split.number, epoch / epochs, logits, diagnostics, weights)

    def _plan_memory(self) -> Checkpointing:
        """Activations come first; the cache gets what they leave, up to half of the budget."""
        budget = self.share_of_memory * self.recipe.memory_bytes
        parameters = sum(parameter.numel() for parameter in self.network.modules.parameters())
        state = _BYTES_PER_PARAMETER * parameters
        free, on_gpu = budget - _PROCESS_BYTES - state, self.device.type == "cuda"
        # Recomputing halves the speed, and nothing else can use the rest of a trial's share of a GPU.
        room = self.share_of_memory * available_gpu_memory(self.device) - state if on_gpu else free
        images = math.ceil(self.context.epoch_size / self.batches)
        view_bytes = images * activation_bytes(self.network.backbone)
        plan = Checkpointing.within(room, view_bytes, self.recipe.model.views)
        PROCESS_CACHE.start_session(int(np.clip(free - (0 if on_gpu else plan.expected_bytes), 0, budget / 2)))
        return plan

    def _train_epoch(self) -> dict[str, float]:
        self.network.backbone.start_training()
        totals: dict[str, float] = defaultdict(float)
        for items in np.array_split(self._epoch_order(), self.batches):
            for name, value in self._step(items).items():
                totals[name] += value * len(items) / self.context.epoch_size
        return dict(totals)

    def _epoch_order(self) -> Indices:
        passes = math.ceil(self.context.epoch_size / len(self.split.train))
        order = np.concatenate([self.order_rng.permutation(self.split.train) for _ in range(passes)])
        return order[: self.context.epoch_size]

    def _step(self, items: Indices) -> dict[str, float]:
        recipe, backbone = self.recipe, self.network.backbone
        labels = torch.from_numpy(self.dataset.labels[items])
        targets = one_hot(labels, len(self.dataset.classes)).to(self.device, torch.float32)
        views, targets = self.feed.augmented(items, targets, recipe.augmentation, self.augmentation_rng)
        logits, auxiliary = self.network.heads(self.checkpointing.features(backbone, views))
        terms = loss_terms(recipe.model, recipe.calibration, logits, auxiliary, targets)
        with self.checkpointing.statistics_kept(backbone.trunk):
            terms["training_loss"].backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.schedule.step()
        values = {name: term.item() for name, term in terms.items()}
        if not math.isfinite(values["training_loss"]):
            raise Diverged(f"Split {self.split.number} has a training loss of {values['training_loss']}.")
        return values
