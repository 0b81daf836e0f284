"""The one interface through which searches, reruns, checks and slides get their work done."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ...data_io.errors import InputError
from ..errors import SearchFailed
from ..planning.resources import Needs, Slots
from ..trial import Trial
from .assignment import Assignment, SharedPath, TrialReport

MAX_LOST_WORKERS = 3
"""A worker also dies with its node, so a trial or a job is blamed only when this many have died on it."""


@dataclass(frozen=True)
class WorkerDied:
    """The outcome of a job that lost `MAX_LOST_WORKERS` workers."""

    cause: str = f"its worker died {MAX_LOST_WORKERS} times, which usually means too little memory"


class TrialSource(Protocol):
    """What an executor sees of a search."""

    @property
    def remaining(self) -> int: ...

    def start_next(self) -> Trial | None: ...

    def receive(self, number: int, report: TrialReport) -> bool: ...

    def worker_lost(self, number: int) -> None: ...


class Executor(AbstractContextManager["Executor"]):
    """It starts nothing until it gets work, and leaving its block stops whatever it started."""

    @abstractmethod
    def check(self, needs: Needs) -> None:
        """Raise `InputError` if no machine can meet the needs."""

    @abstractmethod
    def slots(self, jobs: int, needs: Needs) -> Slots:
        """How many of the jobs would run at once, and what each would get."""

    @abstractmethod
    def share(self, path: Path) -> SharedPath:
        """A file or folder of this machine, in a form that every worker can open."""

    @abstractmethod
    def run_trials(self, source: TrialSource, assignment: Assignment, needs: Needs, deadline: float) -> None:
        """Run trials until the source has no more, or until `deadline` on the monotonic clock."""

    @abstractmethod
    def map[Job, Result](
        self, work: Callable[[Job, Slots], Result], jobs: Sequence[Job], needs: Needs
    ) -> Iterator[tuple[Job, Result | WorkerDied]]:
        """Yield each job with its outcome, as they end. An error in `work` is raised as `job_error` gives it.

        `work` reaches each worker once, so it may be an object that holds or caches something large.
        """


def job_error(job: object, error: BaseException) -> InputError | SearchFailed:
    return InputError(*error.problems) if isinstance(error, InputError) else SearchFailed(f"{job} failed: {error!r}")
