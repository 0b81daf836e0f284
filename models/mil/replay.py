"""Replaying a derived gradient as a CUDA graph: launching its kernels one by one takes longer than running them."""

from collections.abc import Hashable
from functools import cache

import torch
from torch import Tensor

from .batches import Batch
from .network import Gradient

# A step over more than this keeps the GPU busy for longer than the launches take.
_LARGEST_BAGS_BYTES = 2**26


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for good, since cuBLAS keeps a workspace for each stream."""
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):
        # Its workspace would otherwise be made in the first graph's pool.
        torch.ones(8, 8, device=device) @ torch.ones(8, 8, device=device)  # pyright: ignore[reportUnusedExpression]
    return stream


class Replayed:
    """`gradient`, which must depend on tensors alone, recorded for each shape of batch that comes twice."""

    def __init__(self, gradient: Gradient, device: torch.device) -> None:
        # Nothing else frees the pools of earlier trainings' graphs.
        torch.cuda.empty_cache()
        self._gradient = gradient
        self._bags = torch.empty(_LARGEST_BAGS_BYTES, dtype=torch.uint8, device=device)
        self._stream = _recording_stream(device)
        # No graph keeps a result beyond its step, so all can work in the same memory.
        self._pool = torch.cuda.graph_pool_handle()
        self._seen: set[Hashable] = set()
        self._recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, Batch, Tensor | None]] = {}

    def __call__(self, batch: Batch, wants_loss: bool) -> Tensor | None:
        key = batch.bags.shape, wants_loss
        if key not in self._seen or batch.bags.nbytes > _LARGEST_BAGS_BYTES:
            # The first call also builds tables and handles, which a recording must not.
            self._seen.add(key)
            return self._gradient(batch, wants_loss)
        if key not in self._recorded:
            self._recorded[key] = self._record(batch, wants_loss)
        graph, inputs, loss = self._recorded[key]
        for kept, fresh in zip(inputs, batch, strict=True):
            kept.copy_(fresh)
        graph.replay()
        return loss

    def _record(self, batch: Batch, wants_loss: bool) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor | None]:
        bags = self._bags[: batch.bags.nbytes].view(batch.bags.dtype).view(batch.bags.shape)
        inputs, graph = Batch(bags, *map(torch.empty_like, batch[1:])), torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also wait for the GPU and empty the allocator's cache, for each shape.
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool)
            try:
                loss = self._gradient(inputs, wants_loss)
            finally:
                graph.capture_end()
        return graph, inputs, loss
