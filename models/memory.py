"""How much memory this process may still take, and how running out of it shows."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, which cgroup v2 leaves empty: the limit's file, and the uses that cannot be reclaimed.
_CGROUP_FILES = {"": ("memory.max", "anon", "shmem"), "memory": ("memory.limit_in_bytes", "total_rss", "total_shmem")}

# The CUDA context and libraries of a process lie outside torch's allocator.
GPU_OVERHEAD_BYTES = 2**30
_ALLOCATOR_PART = 0.9
# The CPU's allocator, the CUDA driver and cuBLAS raise a plain RuntimeError.
_OUT_OF_MEMORY = ("can't allocate memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


def available_memory(*, rlimit: bool = True) -> int:
    """The host's available bytes, capped by the cgroup (SLURM, containers) and by this process's own rlimit."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(), *(_rlimit_room() if rlimit else ())]))


def take_gpu_share(share: float) -> None:
    """Ray only counts shares. Held to its own, a trial that runs out of memory does not take its neighbours along."""
    torch.cuda.set_per_process_memory_fraction(share * _ALLOCATOR_PART if share < 1 else 1.0)


def available_gpu_memory(device: torch.device) -> int:
    """What is free of this process's share, counting the blocks that its allocator holds unused."""
    index = torch.cuda.current_device() if device.index is None else device.index
    free, total = torch.cuda.mem_get_info(index)
    within_reach = min(
        free + torch.cuda.memory_reserved(index), total * torch.cuda.get_per_process_memory_fraction(index)
    )
    return max(0, int(within_reach) - torch.cuda.memory_allocated(index))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY)


def _cgroup_room() -> Iterator[int]:
    """SLURM limits the job, which is an ancestor of the process's own group."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_FILES:
            limit, *uses = _CGROUP_FILES[controller]
            own = Path(path.lstrip("/"))
            for folder in (_CGROUP_ROOT / controller / group for group in (own, *own.parents)):
                with suppress(OSError, ValueError):  # The group is not visible, or its limit is "max".
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int((folder / limit).read_text()) - sum(int(counts.get(use, 0)) for use in uses)


def _rlimit_room() -> Iterator[int]:
    used = psutil.Process().memory_info()
    for kind, taken in ((resource.RLIMIT_DATA, getattr(used, "data", 0)), (resource.RLIMIT_AS, used.vms)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - taken
