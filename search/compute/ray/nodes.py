"""The nodes of a Ray session, as they come and go."""

import sys
import time
from typing import Any

from ....data_io.errors import InputError
from ...planning.resources import Needs, Node, Slots, local_node, share_out
from .build import build_id
from .session import may_span_nodes

_SECONDS_BETWEEN_LOOKS = 2
_PROBE_SECONDS = 120
# For a GPU that Ray counts and torch cannot see.
_ASSUMED_GPU_BYTES = 16 * 2**30
_UNUSABLE_GPUS = "torch cannot use the GPUs of {}, so they stay idle. Update the driver, or install another torch."


def on_node(node_id: str) -> Any:
    """A scheduling strategy for a Ray task."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node_id, soft=False)


class LiveNodes:
    """What each node offers. A node is examined once, which costs it an import of torch. Needs a Ray session."""

    def __init__(self) -> None:
        self._known: dict[str, Node] = {}

    def now(self) -> dict[str, Node]:
        import ray

        alive = {entry["NodeID"]: entry for entry in ray.nodes() if entry["Alive"]}
        if new := [entry for node_id, entry in alive.items() if node_id not in self._known]:
            self._known |= _examine(new)
        return {node_id: node for node_id, node in self._known.items() if node_id in alive}


class Capacity:
    """The slots that the live nodes offer to one batch of work."""

    def __init__(self, needs: Needs, live: LiveNodes) -> None:
        self._needs = needs
        self._live = live
        self._nodes: dict[str, Node] = {}
        self._slots: Slots | None = None
        self._next_look = 0.0
        self._placeholders: list[Any] = []

    def check(self) -> None:
        """Refuse what cannot be served, before anything is written. With no session yet, that is on this machine."""
        import ray

        share_out(list(self._live.now().values()) if ray.is_initialized() else [local_node()], 1, self._needs)

    def slots(self, jobs: int, *, look_now: bool = False) -> Slots:
        """The answer changes only when the nodes do, since a worker is reused only for a slot of its own shape."""
        if self._slots is None or look_now or time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            if self._nodes_changed() or self._slots is None:
                try:
                    self._slots = share_out(list(self._nodes.values()), jobs, self._needs)
                except InputError:
                    # In mid-search, the nodes that were lost may come back.
                    if self._slots is None:
                        raise
        return self._slots

    def request_nodes(self, jobs: int) -> None:
        """Show an autoscaler the jobs that wait, as empty tasks of a slot's shape. They die with the driver."""
        import ray

        if may_span_nodes() and self._slots and not self._placeholders and not self._needs.request.parallel:
            placeholder = ray.remote(**task_options(self._slots))(lambda: None)
            self._placeholders = [placeholder.remote() for _ in range(min(jobs, self._slots.count))]

    def _nodes_changed(self) -> bool:
        import ray

        before, self._nodes = self._nodes, self._live.now()
        if before.keys() == self._nodes.keys():
            return False
        for placeholder in self._placeholders:
            ray.cancel(placeholder)
        self._placeholders = []
        return True


def task_options(slots: Slots) -> dict[str, Any]:
    return {"num_cpus": slots.cpus, "num_gpus": slots.gpus, "memory": slots.memory}


def _examine(entries: list[dict[str, Any]]) -> dict[str, Node]:
    """Refuses a node with another histotune. One that dies meanwhile is left out."""
    import ray
    from ray.exceptions import RayError

    # Defined here, so that it is sent whole to nodes that may not have this module.
    def probe(has_gpus: bool) -> tuple[str, Node | None]:
        from importlib import import_module

        try:
            build = import_module("histotune.search.compute.ray.build").build_id()
            return build, import_module("histotune.search.planning.resources").local_node() if has_gpus else None
        except Exception as error:
            return f"none that works ({error})", None

    own_id, remote = ray.get_runtime_context().get_node_id(), ray.remote(probe)
    asked = {
        entry["NodeID"]: remote.options(num_cpus=0, scheduling_strategy=on_node(entry["NodeID"])).remote(
            "GPU" in entry["Resources"]
        )
        for entry in entries
        if entry["NodeID"] != own_id
    }
    nodes, problems = {}, []
    for entry in entries:
        node_id, offer = entry["NodeID"], entry["Resources"]
        try:
            build, seen = ray.get(asked[node_id], timeout=_PROBE_SECONDS) if node_id in asked else (None, local_node())
        except RayError:
            continue
        if build and build != build_id():
            problems.append(
                f"The node {entry['NodeManagerAddress']} has histotune {build}, and this one has {build_id()}. "
                "Install the same on all nodes, as `ray up` does."
            )
        cpus, gpus = (int(offer.get(name, 0)) for name in ("CPU", "GPU"))
        if seen and seen.unusable_gpus:
            gpus = 0
            print(_UNUSABLE_GPUS.format(entry["NodeManagerHostname"]), file=sys.stderr)
        nodes[node_id] = Node(cpus, gpus, offer.get("memory", 0), (seen and seen.gpu_memory) or _ASSUMED_GPU_BYTES)
    if problems:
        raise InputError(*problems)
    return nodes
