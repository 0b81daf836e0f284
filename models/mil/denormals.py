"""Keeping denormal numbers out of training."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """Weight decay takes unused weights into the denormal range, where many CPUs are very slow."""
    was_flushing = torch.tensor(1e-40, dtype=torch.float32).mul(1).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
