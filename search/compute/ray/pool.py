"""Work on slides in Ray actors, one slide at a time in each, so that a crash costs one slide."""

import socket
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from ....data_io.errors import InputError
from ....data_io.sources import BadFileError
from ....models.allocator import keep_freed_memory
from ....models.encoders.encoder import Encoder
from ...errors import SearchFailed
from ...planning.resources import Needs, Wishes
from ...slides.settings import Extraction
from .nodes import Capacity
from .session import ray_session

Result = TypeVar("Result")

_MEMORY_PER_WORKER = 2 * 2**30
# The network as it was loaded, its copy for inference, and its copy in Ray's store.
_COPIES_OF_WEIGHTS = 3
# A worker also dies with its node, or for want of memory, which is not the slide's fault.
_ATTEMPTS = 2


@dataclass
class Bench:
    """What a worker keeps from one slide to the next."""

    threads: int
    has_gpu: bool
    settings: Extraction | None
    trunk: nn.Module | None

    @cached_property
    def encoder(self) -> Encoder:
        assert self.trunk and self.settings
        torch.set_num_threads(self.threads)
        keep_freed_memory()
        device = "cuda" if self.has_gpu and torch.cuda.is_available() else "cpu"
        return Encoder(self.trunk, self.settings.patch_size, self.settings.precision, device)

    def run(self, work: Callable[..., Result], path: Path, *arguments: Any) -> Result | BadFileError | InputError:
        """A user's errors are returned, since Ray would wrap them in its own."""
        if not path.exists():
            return InputError(
                f"The worker on {socket.gethostname()} cannot see {path}. Slides are not copied to a cluster: "
                "put them where every node finds them under the same path."
            )
        try:
            return work(self, path, *arguments)
        except (BadFileError, InputError) as error:
            return error
        except MemoryError:
            return BadFileError("needs more memory than its worker has, and may be corrupt")


class Workers:
    def __init__(self, capacity: Capacity, slides: int, settings: Extraction | None, trunk: nn.Module | None) -> None:
        import ray

        self._capacity, self._slides, self._slots = capacity, slides, capacity.slots(slides)
        # The weights travel with the work, so nodes need neither the hub nor the user's file.
        self._arguments = settings, ray.put(trunk)
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, str, int]] = {}

    def each(
        self, work: Callable[..., Result], tasks: Mapping[str, tuple[Any, ...]]
    ) -> Iterator[tuple[str, Result | BadFileError]]:
        """Call `work(bench, path, ...)` with each slide's arguments, and yield the outcomes as they come."""
        import ray
        from ray.exceptions import OutOfMemoryError, RayActorError, RayError

        waiting = deque((name, 1) for name in tasks)
        while waiting or self._busy:
            slots = self._capacity.slots(self._slides)
            if slots != self._slots and not self._busy:
                self.stop()
                self._slots, self._idle = slots, []
            # When nodes come or go, the old workers finish first: they hold what the new ones would wait for.
            while waiting and slots == self._slots and len(self._busy) < slots.count:
                actor, (name, attempt) = self._idle.pop() if self._idle else self._start(), waiting.popleft()
                self._busy[actor.run.remote(work, *tasks[name])] = actor, name, attempt
            (done,), _ = ray.wait(list(self._busy))
            actor, name, attempt = self._busy.pop(done)
            try:
                outcome = ray.get(done)
                self._idle.append(actor)
            except (RayActorError, OutOfMemoryError) as error:
                if getattr(error, "actor_init_failed", False):
                    raise SearchFailed(f"A worker could not start: {error}") from error
                self._capacity.slots(self._slides, look_now=True)
                if attempt < _ATTEMPTS:
                    waiting.append((name, attempt + 1))
                    continue
                outcome = BadFileError("crashed the process that read it, twice: it is corrupt, or memory ran out")
            except RayError as error:
                raise SearchFailed(f"{tasks[name][0]} failed: {getattr(error, 'cause', error)!r}") from error
            if isinstance(outcome, InputError):
                raise outcome
            yield name, outcome

    def stop(self) -> None:
        import ray

        for actor in [*self._idle, *(actor for actor, _, _ in self._busy.values())]:
            ray.kill(actor)

    def _start(self) -> Any:
        import ray

        bench: Any = ray.remote(num_cpus=self._slots.cpus, num_gpus=self._slots.gpus)(Bench)
        return bench.remote(self._slots.cpus, self._slots.gpus > 0, *self._arguments)


@contextmanager
def slide_workers(
    slides: int, address: str | None, settings: Extraction | None = None, trunk: nn.Module | None = None
) -> Iterator[Workers]:
    weights = sum(tensor.nbytes for tensor in trunk.state_dict().values()) if trunk else 0
    with ray_session(address):
        needs = Needs(_MEMORY_PER_WORKER + _COPIES_OF_WEIGHTS * weights, wishes=Wishes(gpus=None if trunk else 0))
        workers = Workers(Capacity(needs), slides, settings, trunk)
        try:
            yield workers
        finally:
            workers.stop()
