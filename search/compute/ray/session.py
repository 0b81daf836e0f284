"""A Ray session: an embedded node that stays on loopback, or a connection to the user's cluster."""

import logging
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from ....data_io.errors import InputError
from ...planning.resources import Node, local_node
from ...privacy import keep_private
from .reaper import reaped_afterwards

# Socket paths below the temporary folder must fit in 107 bytes.
_LONGEST_TEMP_PATH = 39
_OBJECT_STORE_BYTES = 2**30
_SECONDS_TO_WATCH = 3
_own_node = threading.Event()


def prepare_ray(address: str | None) -> None:
    """Import Ray with private settings. That also installs its log handler, which `chatter_to` can then replace."""
    keep_private()
    # Otherwise a plain SIGTERM prints a native stack trace, as if Ray had crashed.
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")
    if address is None and "RAY_AUTH_MODE" not in os.environ:
        # Ray reads these once per process, so they stay for later sessions.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray  # noqa: F401


@contextmanager
def ray_session(
    address: str | None = None, *, node: Node | None = None, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Ray, for the length of the block. A session that the caller started is used and left running.

    `node` is what an embedded node offers, in place of what this machine has. `meanwhile` is called while one starts.
    """
    prepare_ray(address)
    import ray

    if ray.is_initialized():
        yield
    else:
        with _connected(address) if address else _embedded(node, meanwhile):
            yield


def may_span_nodes() -> bool:
    return not _own_node.is_set()


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray
    from ray.exceptions import AuthenticationError

    try:
        ray.init(address, logging_level=logging.WARNING, log_to_driver=False)
    except AuthenticationError as error:
        raise InputError(f"The cluster at {address} needs its token. Set RAY_AUTH_MODE=token. ({error})") from error
    except (ConnectionError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at --address {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(node: Node | None, meanwhile: Callable[[], object]) -> Iterator[None]:
    import ray
    from ray._private import ray_constants, utils

    if node is None:
        # Ray knows a container's share of the cores.
        node = local_node()
        node = replace(node, cpus=min(node.cpus, int(utils.get_num_cpus(override_docker_cpu_warning=True))))
    store_bytes = min(_OBJECT_STORE_BYTES, int(node.memory // 4))
    with ExitStack() as stack:
        temp = _short_temp_folder()
        stack.enter_context(reaped_afterwards(temp))
        # The only way to a node on loopback: the variable for Ray's processes, the constant for this one.
        stack.enter_context(mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Threads that spin while they wait are many times slower on a machine that has other work.
        stack.enter_context(mock.patch.dict(os.environ, OMP_WAIT_POLICY=os.environ.get("OMP_WAIT_POLICY", "PASSIVE")))
        stack.callback(ray.shutdown)
        with _without_extras(), _watched_start(meanwhile):
            ray.init(
                address="local",
                include_dashboard=False,
                num_cpus=node.cpus,
                num_gpus=node.gpus,
                object_store_memory=store_bytes,
                _memory=int(node.memory) - store_bytes,
                logging_level=logging.WARNING,
                log_to_driver=False,
                _temp_dir=temp,
                # `init` would wait for these workers, and Tune cannot use them.
                _system_config={"prestart_worker_first_driver": False, "enable_worker_prestart": False},
            )
        _own_node.set()
        stack.callback(_own_node.clear)
        yield


@contextmanager
def _without_extras() -> Iterator[None]:
    """Within it, a node starts without the processes that serve a cluster. Ray has no public switch for them."""
    from ray._private import node, services

    with (
        # Even with the dashboard off, its server would probe cloud metadata addresses. This is its failure value.
        mock.patch.object(services, "start_api_server", return_value=(None, None)),
        # These only take time: the autoscaler and the log forwarder.
        mock.patch.multiple(node.Node, start_monitor=mock.DEFAULT, start_log_monitor=mock.DEFAULT),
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

    return mock.patch.object(RayNode, "start_raylet", start_and_watch)


def _short_temp_folder() -> str:
    prefix, parent = "histotune-", Path(tempfile.gettempdir()).resolve()
    fits = len(bytes(parent / prefix)) + 8 <= _LONGEST_TEMP_PATH
    return tempfile.mkdtemp(prefix=prefix, dir=parent if fits else Path("/tmp").resolve())
