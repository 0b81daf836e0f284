"""Lending torch's global generators, which timm's initialisation and dropout draw from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Within it, torch's randomness follows from `rng`. The caller's state comes back afterwards."""
    seed = int(rng.integers(2**63))
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        # Not torch.manual_seed, which would also reseed the GPUs that are not restored.
        torch.default_generator.manual_seed(seed)
        if device.type != "cuda":
            yield
            return
        # TF32 has a third of float32's digits, and cuDNN would use it unasked.
        with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            torch.cuda.manual_seed(seed)
            yield
