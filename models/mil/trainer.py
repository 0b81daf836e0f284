"""The one training loop: a stack of splits, each with its own weights, taking one bag per step."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...data_io.dataset import Dataset
from ..allocator import keep_freed_memory
from ..precision import product_dtype
from ..task import Context, Diverged, Progress, Split
from .augmentations.none import NoAugmentation
from .autograd import Autograd
from .averaging import TailAverage
from .bag_means import BagMeans
from .batches import Batches
from .denormals import denormals_flushed
from .network import Gradient, NetworkConfig
from .objective import Objective
from .part import TrainingPart, shared_ranks
from .plan import Augmentation, FormulaInputs
from .predictor import Predictor
from .replay import Replayed
from .seeding import seed_generators, seeded
from .stack import Stack
from .store import open_store
from .training import MilTraining


@dataclass(frozen=True)
class MilTrainer:
    network: NetworkConfig
    augmentations: Sequence[Augmentation]
    training: MilTraining
    objective: Objective
    dataset: Dataset
    context: Context

    @property
    def device(self) -> torch.device:
        return torch.device(self.context.device)

    @property
    def dtype(self) -> torch.dtype:
        return product_dtype(self.training.precision, self.device)

    def train(self, splits: Sequence[Split]) -> list[Progress]:
        """Train `splits` as one stack, and predict their held-out items."""
        keep_freed_memory()
        source = self._source(splits)
        # Seeding the global generators covers initialisation, and whatever an unstacked module draws.
        with seeded(0, self.device), denormals_flushed(), torch.no_grad():
            stack = Stack([self._new_module(part) for part in source.parts], self.device)
            gradient = self._gradient(stack)
            # It spares each operation autograd's bookkeeping, which is a tenth of a small step on a CPU.
            with nullcontext() if isinstance(gradient, Autograd | Replayed) else torch.inference_mode():
                losses = self._fit(stack, source, gradient).tolist()
            return [
                self._score(split, self._predictor(module, part), loss)
                for split, module, part, loss in zip(splits, stack.modules, source.parts, losses, strict=True)
            ]

    def _fit(self, stack: Stack, source: FormulaInputs, gradient: Gradient) -> Tensor:
        """Returns each split's mean loss over the last epoch."""
        training, context = self.training, self.context
        batches = self._batches(source)
        average = TailAverage(stack.flat_weights, training.epochs * context.epoch_size, training.weight_averaging)
        total_loss = torch.zeros(len(stack.modules), device=self.device)
        for epoch in range(training.epochs):
            learning_rate = training.learning_rate_at(epoch)
            is_last = epoch == training.epochs - 1
            for batch in batches.epoch(shared_ranks(context.seed, epoch, context.epoch_size)):
                loss = gradient(batch, is_last)
                del batch  # The next one can then reuse its memory, which is still in the cache.
                stack.step(learning_rate, training.weight_decay)
                average.after_step()
                if is_last and loss is not None:
                    total_loss += loss
            # A check waits for a GPU's queue to empty, so they grow rarer.
            if is_last or (epoch + 1).bit_count() == 1:
                _require_finite(stack.flat_weights.sum() + total_loss.sum(), f"Training up to epoch {epoch + 1}")
        return total_loss / context.epoch_size

    def _gradient(self, stack: Stack) -> Gradient:
        derived = self.network.derived_gradient(stack, self.objective, self.dtype)
        if derived is None:
            return Autograd(stack, self.objective, self.dtype)
        return Replayed(derived, self.device) if self.device.type == "cuda" else derived

    def _batches(self, source: FormulaInputs) -> Batches:
        unaugmented = all(isinstance(step, NoAugmentation) for step in self.augmentations)
        if self.network.reads_only_the_mean and unaugmented and self.training.max_instances is None:
            return Batches(source, [BagMeans()], self.training, self.dtype, round_lengths=False)
        round_lengths = self.network.stackable and (self.dtype == torch.bfloat16 or self.device.type == "cuda")
        return Batches(source, self.augmentations, self.training, self.dtype, round_lengths)

    def _source(self, splits: Sequence[Split]) -> FormulaInputs:
        # bfloat16 would round away a feature whose spread is small beside its mean.
        store = open_store(self.dataset, torch.float32 if self.training.standardise else self.dtype, self.device)
        for split in splits:
            store.load(split.train)
        return FormulaInputs(store, [TrainingPart(store, split, self.context.seed) for split in splits])

    def _new_module(self, part: TrainingPart) -> nn.Module:
        seed_generators(part.torch_seed, self.device)
        return self.network.build(self.dataset.feature_dim, part.classes).to(self.device)

    def _predictor(self, module: nn.Module, part: TrainingPart) -> Predictor:
        standardiser = torch.from_numpy(part.standardiser).to(self.device) if self.training.standardise else None
        return Predictor(module.eval(), standardiser, self.objective, self.network, self.device)

    def _score(self, split: Split, predictor: Predictor, train_loss: float) -> Progress:
        logits, _, entropy = predictor.predict(self.dataset, split.held_out)
        _require_finite(logits, f"Prediction for split {split.number}")
        diagnostics = {"train_loss": train_loss}
        if entropy.isfinite().any():
            diagnostics["attention_entropy"] = entropy[entropy.isfinite()].mean().item()
        weights = predictor.weights() if self.context.keep_weights else None
        return Progress(split.number, 1.0, logits.numpy(), diagnostics, weights)


def _require_finite(values: Tensor, activity: str) -> None:
    if not values.isfinite().all():
        raise Diverged(
            f"{activity} gave numbers that are not finite. "
            "Lower training.learning_rate, or set training.standardise if the features are large."
        )
