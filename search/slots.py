"""How many trainings run at once, and what each gets."""

import math
import os
from dataclasses import dataclass

import torch

from ..models.memory import available_memory


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: float


@dataclass(frozen=True)
class Slots:
    count: int
    cpus: int
    gpus: int


def local_node() -> Node:
    """Counts only the cores that SLURM or taskset allow, which Ray would not, and only GPUs that torch can use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Node(allowed, torch.cuda.device_count(), available_memory(rlimit=False))


def find_slots(jobs: int, memory_per_job: int, at_most: int | None = None) -> Slots:
    """Slots on the nodes of the current Ray session."""
    import ray

    offers = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    nodes = [Node(int(offer["CPU"]), int(offer.get("GPU", 0)), offer["memory"]) for offer in offers]
    return share_out(nodes or [Node(1, 0, memory_per_job)], jobs, memory_per_job, at_most)


def share_out(nodes: list[Node], jobs: int, memory_per_job: int, at_most: int | None) -> Slots:
    """A slot per GPU if there are any, else per core, as far as memory allows. Spare cores become threads."""
    nodes = [node for node in nodes if node.gpus] or nodes
    room = [max(1, int(min(node.cpus, node.gpus or node.cpus, node.memory // memory_per_job))) for node in nodes]
    count = max(1, min(sum(room), jobs, at_most or jobs))
    cpus = min(node.cpus // math.ceil(slots * count / sum(room)) for node, slots in zip(nodes, room, strict=True))
    return Slots(count, cpus, gpus=min(1, nodes[0].gpus))
