"""Keeps MLflow up to date from a thread, so that a slow or absent store never holds up a search."""

import logging
import threading
import time
from collections import deque
from pathlib import Path

from ..record.read import Run
from ..trial import Trial
from .runs import MlflowView
from .store import MlflowStore

_RETRY_SECONDS = 2.0
_CLOSING_ATTEMPTS = 3
_log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, run: Run, tracking_uri: str | None, folder: Path) -> None:
        self._run = run
        self._location = (tracking_uri, folder)
        self._queue = deque(trial for trial in run.trials() if trial.state != "running")
        self._wake = threading.Event()
        self._closing = False
        self._view: MlflowView | None = None
        self._thread = threading.Thread(target=self._follow, name="mlflow-mirror", daemon=True)

    def add(self, trial: Trial) -> None:
        self._queue.append(trial)
        self._wake.set()
        # Not sooner: loading MLflow would hold up the first trials' start.
        if not self._thread.ident:
            self._thread.start()

    def close(self, artifacts: list[Path]) -> str | None:
        """Catch up and close the parent run. Returns the reason if MLflow is left behind."""
        self._closing = True
        self._wake.set()
        if self._thread.ident:
            self._thread.join()
        problem = None
        for _ in range(_CLOSING_ATTEMPTS):
            if not (problem := self._catch_up(artifacts)):
                break
        return problem

    def _follow(self) -> None:
        while not self._closing:
            self._wake.clear()
            if self._catch_up():
                time.sleep(_RETRY_SECONDS)
            elif not self._closing:
                self._wake.wait()

    def _catch_up(self, closing_artifacts: list[Path] | None = None) -> str | None:
        try:
            self._view = self._view or MlflowView(self._run, MlflowStore(*self._location))
            while self._queue:
                self._view.show_trial(self._queue[0])
                self._queue.popleft()
            if closing_artifacts is not None:
                self._view.show_search(self._run.trials(), closing_artifacts)
        except Exception as error:
            # A request may have landed although its answer did not, so the store is read afresh.
            self._view = None
            _log.warning("MLflow is behind: %s", error)
            return str(error)
        return None
