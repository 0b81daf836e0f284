"""How many trainings run at once, and what each gets."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...data_io.errors import InputError
from ...models.memory import available_memory, take_gpu_share

# Processes take turns on a GPU, so a few fill the gaps that each leaves between its kernels, and more only wait.
MOST_PER_GPU = 4


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: float
    gpu_memory: float = 0
    """Of its smallest GPU."""
    unusable_gpus: int = 0


@dataclass(frozen=True)
class ResourceRequest:
    """What the user asked for. None leaves it to `share_out`."""

    parallel: int | None = None
    cpus: int | None = None
    gpus: float | None = None

    def __post_init__(self) -> None:
        counts = {"--parallel": self.parallel, "--cpus": self.cpus}
        problems = [
            f"{name} is {n}, and it must be at least 1." for name, n in counts.items() if n is not None and n < 1
        ]
        if self.gpus and not 0.01 <= self.gpus <= 1:
            problems.append(f"--gpus is {self.gpus:g}. A trial trains on one GPU: give 0, 1, or a share such as 0.5.")
        if problems:
            raise InputError(*problems)


@dataclass(frozen=True)
class Needs:
    """The bytes that one training may take."""

    memory: int
    gpu_memory: int | None = None
    """None for a whole GPU."""
    request: ResourceRequest = ResourceRequest()


@dataclass(frozen=True)
class Slots:
    count: int
    cpus: int
    gpus: float
    memory: int


def local_node() -> Node:
    """Counts only the cores that SLURM or taskset allow, which Ray would not, and only GPUs that torch can use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # With a driver that is too old, torch still counts the GPUs.
    counted = torch.cuda.device_count()
    usable = counted if torch.cuda.is_available() else 0
    gpus = [torch.cuda.get_device_properties(index).total_memory for index in range(usable)]
    return Node(allowed, len(gpus), available_memory(rlimit=False), min(gpus, default=0), counted - len(gpus))


def use_slot(threads: int, gpu_share: float) -> str:
    """Hold this process to a slot's cores and its share of a GPU. Returns the device to compute on."""
    torch.set_num_threads(threads)
    # A worker without a GPU of its own still sees them all, and Ray counts Apple's as one.
    if not (gpu_share and torch.cuda.is_available()):
        return "cpu"
    take_gpu_share(gpu_share)
    return "cuda"


def share_out(nodes: Sequence[Node], jobs: int, needs: Needs) -> Slots:
    """Slots on the GPUs if there are any, else one per core, as far as memory allows. Spare cores become threads."""
    request = needs.request
    least_cpus, jobs = request.cpus or 1, max(1, min(jobs, request.parallel or jobs))
    able = [node for node in nodes if node.cpus >= least_cpus and node.gpus >= (request.gpus or 0)]
    if not able:
        offers = ", ".join(sorted({f"{node.cpus} cores with {node.gpus} GPUs" for node in nodes}))
        raise InputError(
            f"A trial asks for {least_cpus} cores and {request.gpus or 0:g} GPUs, and no node has that (they have "
            f"{offers}). Lower --cpus or --gpus, or add such a node."
        )
    with_gpus = [node for node in able if node.gpus and request.gpus != 0]
    able = with_gpus or able
    # It is an estimate with slack, so the largest node and its near twins may always try.
    memory = int(min(needs.memory, 0.8 * max(node.memory for node in able)))
    jobs = min(jobs, sum(int(node.memory // memory) for node in able))
    gpus = request.gpus or _gpu_share(with_gpus, jobs, needs.gpu_memory)
    room = [
        min(node.cpus // least_cpus, int(node.memory // memory), node.gpus * int(1 / gpus) if gpus else node.cpus)
        for node in able
    ]
    count = min(sum(room), jobs)
    threads = min(node.cpus // math.ceil(n * count / sum(room)) for node, n in zip(able, room, strict=True) if n)
    return Slots(count, request.cpus or threads, gpus, memory)


def _gpu_share(nodes: Sequence[Node], jobs: int, gpu_memory: int | None) -> float:
    if not nodes:
        return 0
    fitting = min(node.gpu_memory // gpu_memory for node in nodes) if gpu_memory else 1
    # Ray fills one GPU before it starts on the next, so a share below the need would leave GPUs idle.
    wanted = math.ceil(jobs / sum(node.gpus for node in nodes))
    cores = min(node.cpus // node.gpus for node in nodes)
    # Ray counts in ten-thousandths.
    return 10_000 // max(1, min(fitting, wanted, cores, MOST_PER_GPU)) / 10_000
