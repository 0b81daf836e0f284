"""Sends the libraries' log lines and warnings to a file instead of the terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import optuna
from optuna.exceptions import ExperimentalWarning

from .patching import attributes

_LEVELS = {
    "histotune": logging.INFO,
    "ray": logging.WARNING,
    "optuna": logging.WARNING,
    "mlflow": logging.WARNING,
    "alembic": logging.WARNING,
    "py.warnings": logging.WARNING,
}


class _LogFile(logging.FileHandler):
    """On a full disk, a lost log line must not bury the message that says so."""

    def handleError(self, record: logging.LogRecord) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    handler = _LogFile(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(levelname)s %(message)s"))
    with ExitStack() as stack:
        stack.callback(handler.close)
        stack.enter_context(quiet_optuna())
        for name, level in _LEVELS.items():
            logger = logging.getLogger(name)
            stack.enter_context(attributes(logger, handlers=[handler], propagate=False))
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        yield


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna announces each study that is made, and each use of a feature that it calls experimental."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
