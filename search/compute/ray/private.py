"""Every use of Ray's internals. Before Ray's version bound moves, the privacy and cluster tests must pass."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ...patching import attributes, environment

RAY_MODULE = "ray.scripts.scripts"
"""`python -m` with this is the `ray` command of that Python, whatever is on the PATH."""
_OBJECT_STORE_BYTES = 2**30
_SECONDS_TO_WATCH = 3


def container_cores() -> int:
    """The machine's cores, or a container's share of them."""
    from ray._private import utils

    return int(utils.get_num_cpus(override_docker_cpu_warning=True))


@contextmanager
def on_loopback() -> Iterator[None]:
    """The only way to a node on loopback: the variable for Ray's processes, the constant for this one."""
    from ray._private import ray_constants

    with environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"), attributes(ray_constants, ENABLE_RAY_CLUSTER=False):
        yield


def start_node(cpus: int, gpus: int, memory: int, temp_folder: str, meanwhile: Callable[[], object]) -> None:
    """Start an embedded node and connect to it. Call it within `on_loopback`."""
    import ray

    store_bytes = min(_OBJECT_STORE_BYTES, memory // 4)
    with _without_cluster_services(), _watched_start(meanwhile):
        ray.init(
            address="local",
            include_dashboard=False,
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=store_bytes,
            _memory=memory - store_bytes,
            logging_level=logging.WARNING,
            log_to_driver=False,
            _temp_dir=temp_folder,
            # `init` would wait for these workers, and Tune cannot use them.
            _system_config={"prestart_worker_first_driver": False, "enable_worker_prestart": False},
        )


def node_provider(config: dict[str, Any]) -> Any:
    """What `ray up` uses to find a cluster's hosts and to build ssh and rsync commands for them."""
    from ray.autoscaler._private.providers import _get_node_provider

    return _get_node_provider(config["provider"], config["cluster_name"], use_cache=False)


@contextmanager
def _without_cluster_services() -> Iterator[None]:
    from ray._private import node, services

    with (
        # Even with the dashboard off, its server would probe cloud metadata addresses. This is its failure value.
        attributes(services, start_api_server=lambda *_, **__: (None, None)),
        # These only take time: the autoscaler and the log forwarder.
        attributes(node.Node, start_monitor=lambda _: None, start_log_monitor=lambda _: None),
    ):
        yield


def _watched_start(meanwhile: Callable[[], object]) -> AbstractContextManager[object]:
    """Ray looks for its new node only once a second, and does nothing in between."""
    from ray._private.node import Node as RayNode

    start_raylet = RayNode.start_raylet

    def start_and_watch(node: Any, *arguments: Any, **options: Any) -> None:
        start_raylet(node, *arguments, **options)
        meanwhile()
        deadline = time.monotonic() + _SECONDS_TO_WATCH
        while not node.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)

    return attributes(RayNode, start_raylet=start_and_watch)
