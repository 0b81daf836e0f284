"""A stack's training steps: each split's next bag, augmented and padded to one length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data_io.dataset import Indices
from .part import TrainingPart
from .plan import Augmentation, Bags, FormulaInputs, Rows
from .training import MilTraining


class Batch(NamedTuple):
    bags: Tensor
    """(splits, instances, features). Padding repeats the bag's first instance."""
    mask: Tensor
    """(splits, instances), False on padding."""
    targets: Tensor
    """(splits, classes), weighted as `Objective` takes them."""
    keys: Tensor
    """(splits,): the step's random key for each split's dropout masks."""


class Batches:
    def __init__(
        self,
        source: FormulaInputs,
        augmentations: Sequence[Augmentation],
        training: MilTraining,
        dtype: torch.dtype,
        round_lengths: bool,
    ) -> None:
        self._source = source
        self._augmentations = augmentations
        self._training = training
        self._dtype = dtype
        self._round_lengths = round_lengths
        self._steps_per_plan = min(step.steps_per_plan for step in [Augmentation, *augmentations])
        self._standardiser = None
        if training.standardise:
            standardisers = np.stack([part.standardiser for part in source.parts], axis=1)
            self._standardiser = source.upload(standardisers[:, :, None]).unbind()

    def epoch(self, ranks: Indices) -> Iterator[Batch]:
        orders = [(part, part.epoch(ranks)) for part in self._source.parts]
        for start in range(0, len(ranks), self._steps_per_plan):
            steps = slice(start, start + self._steps_per_plan)
            yield from self._stacked([self._plan(part, order[steps]) for part, order in orders])

    def _plan(self, part: TrainingPart, order: Indices) -> Bags:
        bags = Bags.stored(part, order)
        cap = self._training.max_instances
        if cap is not None and bags.lengths.max() > cap:
            bags = bags.subsample(np.minimum(bags.lengths, cap), part.random)
        for augmentation in self._augmentations:
            bags = augmentation.apply(bags, part)
        if self._training.class_weighting == "balanced":
            bags = Bags(bags.rows, bags.lengths, bags.targets * part.balanced_weights)
        return bags

    def _stacked(self, plans: Sequence[Bags]) -> Iterator[Batch]:
        upload = self._source.upload
        lengths = np.stack([plan.lengths for plan in plans])
        widths = _round_up(lengths.max(axis=0)) if self._round_lengths else lengths.max(axis=0)
        positions, mask = _padded_layout(self._source, lengths, widths)
        sizes = (widths * len(plans)).tolist()
        compute = self._source.bind(Rows.join([plan.rows for plan in plans]), positions, sizes)
        masks = mask.split(sizes)
        targets = upload(np.stack([plan.targets for plan in plans], axis=1))
        keys = np.stack([part.random.integers(2**32, size=len(sizes)) for part in self._source.parts], axis=1)
        for step, (target, key) in enumerate(zip(targets.unbind(), upload(keys).unbind(), strict=True)):
            yield Batch(self._finish(compute(step)), masks[step].view(len(plans), -1), target, key)

    def _finish(self, bags: Tensor) -> Tensor:
        if self._standardiser is None:
            return bags
        shift, scale = self._standardiser
        return bags.sub_(shift).mul_(scale).to(self._dtype)


def _round_up(lengths: Indices) -> Indices:
    """To at most eight sizes per doubling: each new shape costs a new bfloat16 kernel, or a new CUDA graph."""
    unit = 2 ** np.maximum(np.log2(lengths).astype(np.int64) - 3, 4)
    return -(-lengths // unit) * unit


def _padded_layout(source: FormulaInputs, lengths: Indices, widths: Indices) -> tuple[Tensor, Tensor]:
    """For each slot by (step, split, instance): its row among the joined plans, and whether it is real.

    It is worked out on the device, since a host takes longer over it than a GPU does over the steps.
    """
    starts = np.cumsum(lengths).reshape(lengths.shape) - lengths
    slots = np.repeat(widths, len(lengths))
    by_bag = source.upload(np.stack([slots, np.cumsum(slots) - slots, starts.T.ravel(), lengths.T.ravel()]))
    bag_of_slot = torch.repeat_interleave(by_bag[0], output_size=int(slots.sum()))
    first_slot, first_row, length = (values.index_select(0, bag_of_slot) for values in by_bag[1:])
    offsets = torch.arange(len(bag_of_slot), device=by_bag.device).sub_(first_slot)
    mask = offsets < length
    return offsets.mul_(mask).add_(first_row), mask
