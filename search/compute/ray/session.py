"""A Ray session: an embedded node that stays on loopback, or a connection to the user's cluster."""

import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ....data_io.errors import InputError
from ...patching import environment
from ...planning.resources import Node, local_node
from ...privacy import keep_private
from . import private
from .reaper import reaped_afterwards

# Socket paths below the temporary folder must fit in 107 bytes.
_LONGEST_TEMP_PATH = 39
_own_node = threading.Event()


def prepare_ray(address: str | None) -> None:
    """Import Ray with private settings. That also installs its log handler, which `logging_to` can then replace."""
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


def may_span_nodes(address: str | None = None) -> bool:
    """Whether the session, or else the one that `address` would give, may have other machines in it."""
    import ray

    return not _own_node.is_set() if ray.is_initialized() else address is not None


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

    if node is None:
        node = local_node()
        node = replace(node, cpus=min(node.cpus, private.container_cores()))
    temp = _short_temp_folder()
    with ExitStack() as stack:
        stack.enter_context(reaped_afterwards(temp))
        stack.enter_context(private.on_loopback())
        # Threads that spin while they wait are many times slower on a machine that has other work.
        stack.enter_context(environment(OMP_WAIT_POLICY=os.environ.get("OMP_WAIT_POLICY", "PASSIVE")))
        # At Ray's own niceness of 15, workers would yield to every other process.
        stack.enter_context(environment(RAY_worker_niceness=os.environ.get("RAY_worker_niceness", "0")))  # noqa: SIM112
        stack.callback(ray.shutdown)
        private.start_node(node.cpus, node.gpus, int(node.memory), temp, meanwhile)
        _own_node.set()
        stack.callback(_own_node.clear)
        yield


def _short_temp_folder() -> str:
    prefix, parent = "histotune-", Path(tempfile.gettempdir()).resolve()
    fits = len(bytes(parent / prefix)) + 8 <= _LONGEST_TEMP_PATH
    return tempfile.mkdtemp(prefix=prefix, dir=parent if fits else Path("/tmp").resolve())
