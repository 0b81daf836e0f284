"""Work on Ray: trials through Tune, and other jobs on a pool of actors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import override

from ...planning.resources import Needs, Slots
from ..assignment import Assignment, SharedPath
from ..executor import Executor, TrialSource, WorkerDied
from .nodes import Capacity, LiveNodes
from .pool import Pool
from .session import may_span_nodes, prepare_ray, ray_session
from .transfer import TransferredPath


class RayExecutor(Executor):
    def __init__(self, address: str | None) -> None:
        """Without an `address`, it uses the caller's session or starts a private node."""
        prepare_ray(address)
        self._address = address
        self._session = ExitStack()
        self._nodes = LiveNodes()
        self._pool = Pool()

    @override
    def __exit__(self, *exception: object) -> None:
        with self._session:
            self._pool.stop()

    @override
    def check(self, needs: Needs) -> None:
        if self._address:
            self._start()
        self._capacity(needs).check()

    @override
    def slots(self, jobs: int, needs: Needs) -> Slots:
        self._start()
        return self._capacity(needs).slots(jobs)

    @override
    def share(self, path: Path) -> SharedPath:
        if not may_span_nodes(self._address):
            return SharedPath(path)
        self._start()
        return TransferredPath.of(path)

    @override
    def run_trials(self, source: TrialSource, assignment: Assignment, needs: Needs, deadline: float) -> None:
        # Idle actors hold the resources that Tune's would wait for.
        self._pool.stop()
        self._start(meanwhile=lambda: import_module("ray.tune"))
        from .tune import run_on_tune

        run_on_tune(source, assignment, self._capacity(needs), deadline)

    @override
    def map[Job, Result](
        self, work: Callable[[Job, Slots], Result], jobs: Sequence[Job], needs: Needs
    ) -> Iterator[tuple[Job, Result | WorkerDied]]:
        self._start()
        return self._pool.map(work, jobs, self._capacity(needs))

    def _start(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        self._session.enter_context(ray_session(self._address, meanwhile=meanwhile))

    def _capacity(self, needs: Needs) -> Capacity:
        return Capacity(needs, self._nodes)
