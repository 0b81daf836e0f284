"""Jobs on Ray actors, one at a time in each, so that a crash costs one job."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import SearchFailed
from ...planning.resources import Slots
from ..executor import MAX_LOST_WORKERS, WorkerDied, job_error
from .nodes import Capacity, task_options


class PoolWorker:
    """Runs in the actor."""

    def run(self, job: object, slots: Slots, new_work: Callable[[Any, Slots], object] | None) -> object:
        if new_work is not None:
            self._work = new_work
        return self._work(job, slots)


@dataclass
class _Actor:
    handle: Any
    shape: dict[str, Any]
    """The resources that it holds."""
    work: Any = None
    """A reference to the work that it was last sent."""


class Pool:
    """Idle actors stay for the next `map`, since each costs seconds of imports."""

    def __init__(self) -> None:
        self._idle: list[_Actor] = []
        self._busy: dict[Any, _Actor] = {}

    def map[Job, Result](
        self, work: Callable[[Job, Slots], Result], jobs: Sequence[Job], capacity: Capacity
    ) -> Iterator[tuple[Job, Result | WorkerDied]]:
        """Ray's own retries would ask for the same resources, and wait for ever if no node has them any more."""
        import ray
        from ray.exceptions import OutOfMemoryError, RayActorError, RayError

        stored_work, waiting = ray.put(work), deque((job, 1) for job in jobs)
        running: dict[Any, tuple[Job, int]] = {}
        first_slots = capacity.slots(len(jobs))
        try:
            while waiting or running:
                slots = capacity.slots(len(waiting) + len(running))
                # After a change of nodes, a new actor may be waiting for the resources that an idle one holds.
                has_changed = slots != first_slots
                self._stop_idle(unless_shaped=None if has_changed and not waiting else task_options(slots))
                while waiting and len(running) < slots.count:
                    job, attempt = waiting.popleft()
                    running[self._submit(stored_work, job, slots)] = job, attempt
                capacity.request_nodes(len(waiting))
                for done in ray.wait(list(running), timeout=1)[0]:
                    (job, attempt), actor = running.pop(done), self._busy.pop(done)
                    self._idle.append(actor)
                    try:
                        outcome = ray.get(done)
                    except (RayActorError, OutOfMemoryError) as error:
                        ray.kill(self._idle.pop().handle)
                        if getattr(error, "actor_init_failed", False):
                            raise SearchFailed(f"A worker could not start: {error}") from error
                        capacity.slots(len(waiting) + len(running) + 1, look_now=True)
                        if attempt < MAX_LOST_WORKERS:
                            waiting.append((job, attempt + 1))
                            continue
                        outcome = WorkerDied()
                    except RayError as error:
                        raise job_error(job, getattr(error, "cause", error)) from error
                    yield job, outcome
        finally:
            self._stop_busy()

    def stop(self) -> None:
        self._stop_busy()
        self._stop_idle()

    def _submit(self, work: Any, job: object, slots: Slots) -> Any:
        import ray

        shape = task_options(slots)
        actor = self._idle.pop() if self._idle else _Actor(ray.remote(**shape)(PoolWorker).remote(), shape)
        result = actor.handle.run.remote(job, slots, None if actor.work is work else work)
        actor.work, self._busy[result] = work, actor
        return result

    def _stop_idle(self, unless_shaped: dict[str, Any] | None = None) -> None:
        import ray

        for actor in self._idle:
            if actor.shape != unless_shaped:
                ray.kill(actor.handle)
        self._idle = [actor for actor in self._idle if actor.shape == unless_shaped]

    def _stop_busy(self) -> None:
        import ray

        while self._busy:
            ray.kill(self._busy.popitem()[1].handle)
