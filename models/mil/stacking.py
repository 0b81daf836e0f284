"""How many splits train together."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ..memory import GPU_OVERHEAD_BYTES, available_gpu_memory, available_memory, is_out_of_memory
from ..task import Progress, Split
from .store import stream_from_now_on
from .trainer import MilTrainer

# On a CPU, a step's bags and optimiser state should stay in the cache.
CPU_STEP_BYTES = 32 * 2**20
CPU_PEAK_BYTES = 2**30
# Weights, gradients and Adam's two moments, in float32.
_BYTES_PER_WEIGHT = 16
# A bag, its augmented copies and its activations, roughly.
_BAG_COPIES = 6


def train_in_stacks(trainer: MilTrainer, splits: Sequence[Split]) -> Iterator[Progress]:
    """Train stack by stack. Out of memory, halve the stack, and at last give up the resident bags."""
    remaining = list(splits)
    limit = stack_limit(trainer, splits) if splits else 1
    while remaining:
        size = math.ceil(len(remaining) / math.ceil(len(remaining) / limit))
        try:
            results = trainer.train(remaining[:size])
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error) or (size == 1 and not stream_from_now_on()):
                raise
            limit = max(1, size // 2)
        else:
            del remaining[:size]
            yield from results


def stack_limit(trainer: MilTrainer, splits: Sequence[Split]) -> int:
    if not trainer.network.stackable:
        return 1
    step_bytes, peak_bytes = _bytes_per_split(trainer, splits, trainer.dtype.itemsize)
    if trainer.device.type == "cuda":
        return max(1, int(available_gpu_memory(trainer.device) / 2 / peak_bytes))
    return max(1, int(min(CPU_STEP_BYTES / step_bytes, min(CPU_PEAK_BYTES, available_memory() / 2) / peak_bytes)))


def bytes_for_one_stack(trainer: MilTrainer, splits: Sequence[Split]) -> int:
    """The GPU memory in which the bags stay resident and all splits train together, in any precision."""
    stack = _bytes_per_split(trainer, splits, itemsize=4)[1] * (len(splits) if trainer.network.stackable else 1)
    # The bags and the stack each take up to half of what is free.
    return int(GPU_OVERHEAD_BYTES + 2 * max(stack, 4 * trainer.dataset.shapes.prod(axis=1).sum()))


def _bytes_per_split(trainer: MilTrainer, splits: Sequence[Split], itemsize: int) -> tuple[float, float]:
    """In a typical step, and in the largest."""
    dataset = trainer.dataset
    lengths = dataset.shapes[np.concatenate([split.train for split in splits]), 0]
    lengths = lengths.clip(max=trainer.training.max_instances or lengths.max())
    row_bytes = _BAG_COPIES * dataset.feature_dim * itemsize
    with torch.random.fork_rng([]):
        module = trainer.network.build(dataset.feature_dim, len(dataset.classes))
    state_bytes = _BYTES_PER_WEIGHT * sum(weight.numel() for weight in module.parameters())
    return state_bytes + row_bytes * lengths.mean(), state_bytes + row_bytes * lengths.max()
