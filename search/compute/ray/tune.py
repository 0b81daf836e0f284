"""Running a driver's trials on Ray Tune.

Each call starts a fresh Tuner, and the run folder carries the resume: Tune's own snapshots are neither
atomic nor able to grow the number of trials.
"""

import json
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.cloudpickle.cloudpickle import dumps
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from ...patching import environment
from ..assignment import Assignment
from ..executor import TrialSource
from .nodes import Capacity
from .trainable import REPORT, Worker

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    # The searcher sets the limit, which follows the nodes.
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),
}


def run_on_tune(source: TrialSource, assignment: Assignment, capacity: Capacity, deadline: float) -> None:
    adapter = _Adapter(source, capacity, deadline)
    pickled = dumps(assignment)
    worker = tune.with_parameters(Worker, pickled=pickled)
    trainable = tune.with_resources(worker, lambda config: config["slot"])
    with (
        tempfile.TemporaryDirectory(prefix="histotune-") as scratch,
        environment(**_TUNE_SETTINGS),
        adapter.noting_interrupts(),
    ):
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(adapter),
                scheduler=_Scheduler(adapter),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                name="search",
                verbose=0,
                stop=_Stopper(adapter),
                callbacks=[_ForgetReports()],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if adapter.error:
        raise adapter.error


class _Adapter:
    """Tune's view of the driver. Tune would swallow or wrap the driver's errors, so they are kept here."""

    def __init__(self, source: TrialSource, capacity: Capacity, deadline: float) -> None:
        self.error: Exception | None = None
        self.interrupted = False
        self._source = source
        self._capacity = capacity
        self._deadline = deadline
        self._numbers: dict[str, int] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune pickles its searcher and stopper into snapshots, which are never read."""
        return object, ()

    @contextmanager
    def noting_interrupts(self) -> Iterator[None]:
        """Ctrl-C waits for the end of Tune's step. Raised at once, it may land in a finaliser and be lost."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = {
            number: signal.signal(number, lambda *_: setattr(self, "interrupted", True))
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @property
    def must_stop(self) -> bool:
        return self.error is not None or time.monotonic() > self._deadline

    def suggest(self, tune_id: str) -> dict[str, Any] | str | None:
        slots = self._guarded(lambda: self._capacity.slots(self._source.remaining))
        if slots and len(self._numbers) >= slots.count:
            self._capacity.request_nodes(self._source.remaining - len(self._numbers))
            return None
        trial = self._guarded(self._source.start_next)
        if trial is None:
            # A trial in flight may yet lose its worker and need another.
            return None if self._numbers else Searcher.FINISHED
        self._numbers[tune_id] = trial.number
        return {
            "trial": json.dumps({"config": trial.config, "block_ends": trial.block_ends}),
            "slot": {"cpu": slots.cpus, "gpu": slots.gpus, "memory": slots.memory},
        }

    def goes_on(self, tune_id: str, result: dict[str, Any]) -> bool:
        return bool(self._guarded(lambda: self._source.receive(self._numbers[tune_id], result[REPORT])))

    def ended(self, tune_id: str, crashed: bool) -> None:
        number = self._numbers.pop(tune_id, None)
        if crashed and number is not None:
            self._guarded(lambda: self._source.worker_lost(number))
            self._guarded(lambda: self._capacity.slots(self._source.remaining, look_now=True))

    def _guarded(self, call: Callable[[], Any]) -> Any:
        try:
            return None if self.error else call()
        except Exception as error:
            self.error = error
            return None


class _Searcher(Searcher):
    def __init__(self, adapter: _Adapter) -> None:
        super().__init__()
        self._adapter = adapter

    def suggest(self, trial_id: str) -> Any:
        return self._adapter.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self._adapter.ended(trial_id, error)

    def save(self, checkpoint_path: str) -> None:
        """The run folder is the only state."""


class _Scheduler(FIFOScheduler):
    def __init__(self, adapter: _Adapter) -> None:
        super().__init__()
        self._adapter = adapter

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        return TrialScheduler.CONTINUE if self._adapter.goes_on(trial.trial_id, result) else TrialScheduler.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        """The newest trial gets a free worker. Given to an older one, it would cancel that one's own start."""
        newest = tune_controller.get_trials()[-1:]
        return next((trial for trial in newest if trial.status == TuneTrial.PENDING), None)


class _Stopper(tune.Stopper):
    def __init__(self, adapter: _Adapter) -> None:
        self._adapter = adapter

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        if self._adapter.interrupted:
            raise KeyboardInterrupt
        return self._adapter.must_stop


class _ForgetReports(tune.Callback):
    """Tune keeps each trial's last result for good, and ours hold predictions."""

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: dict[str, Any], **info: Any
    ) -> None:
        del result[REPORT]
