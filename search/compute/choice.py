"""Which executor a command's options ask for."""

from importlib.util import find_spec

from ...data_io.errors import InputError
from .executor import Executor
from .local import LocalExecutor


def choose_executor(address: str | None, local: bool) -> Executor:
    """Call it before `logging_to`: importing Ray installs a log handler, which that then replaces."""
    if local and address:
        raise InputError("--local works without Ray, and --address names a Ray cluster. Keep one.")
    if local:
        return LocalExecutor()
    if find_spec("ray") is None:
        raise InputError("Ray is not installed. Add --local to work without it.")
    from .ray.executor import RayExecutor

    return RayExecutor(address)
