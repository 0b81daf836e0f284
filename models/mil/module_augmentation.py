"""An augmentation that is an ordinary `nn.Module`, applied to one training bag at a time."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...data_io.errors import InputError
from .part import TrainingPart
from .plan import Augmentation, Bags, FormulaInputs, Rows
from .seeding import seeded
from .shapes import described


class AugmentationConfig(Augmentation):
    """The settings of a user's augmentation. A subclass has a `name` literal."""

    # These bags are computed while they are planned, so few of them may wait in memory.
    steps_per_plan: ClassVar[int] = 4

    @abstractmethod
    def build(self, features: int) -> nn.Module:
        """A module whose `forward(bag)` maps (instances, features) to one or more instances of as many features.

        The bag is in float32, not yet standardised, and may be overwritten. Draw random numbers with torch's global
        generator, which is seeded from the split's stream. Parameters are not trained.
        """

    @torch.inference_mode(False)  # A module may turn gradients on.
    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        store, count = part.store, int(bags.lengths.sum())
        features = (
            FormulaInputs(store, [part])
            .bind(bags.rows, torch.arange(count, device=store.device), [count])(0)[0]
            .float()
        )
        with seeded(int(part.random.integers(2**63)), store.device), torch.no_grad():
            if id(self) not in part.modules:
                part.modules[id(self)] = self.build(store.dataset.feature_dim).to(store.device)
            results = [self.augment(part.modules[id(self)], bag) for bag in features.split(bags.lengths.tolist())]
        rows = Rows(FormulaInputs.given, (torch.cat(results).to(store.dtype), _origins(bags, results)))
        return Bags(rows, np.array([len(bag) for bag in results]), bags.targets)

    def augment(self, module: nn.Module, bag: Tensor) -> Tensor:
        features = bag.shape[1]
        result = module(bag)
        is_bag = isinstance(result, Tensor) and result.is_floating_point() and result.shape[1:] == (features,)
        if not is_bag or len(result) == 0:
            raise InputError(
                f"{type(module).__name__}.forward returned {described(result)}. An augmentation must return a float "
                f"tensor of shape (instances, {features}), with at least one instance."
            )
        return result


def _origins(bags: Bags, results: list[Tensor]) -> np.ndarray:
    """Nothing tells where the module's instances came from, so each counts as its bag's first."""
    return np.repeat(bags.rows.origins[bags.starts], [len(bag) for bag in results])
