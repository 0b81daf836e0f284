"""Running work on slide files, so that a bad one costs only its own result."""

import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...data_io.errors import InputError
from ...data_io.sources import BadFileError
from ..compute.executor import MAX_LOST_WORKERS, Executor, WorkerDied
from ..planning.resources import Needs, Slots

MEMORY_PER_WORKER = 2 * 2**30
WORKER_LOG_FILE = "ray.log"
_CRASHED = f"crashed the process that read it, {MAX_LOST_WORKERS} times: it is corrupt, or memory ran out"


@dataclass(frozen=True)
class SlideJob[Details]:
    slide: str
    path: Path
    details: Details

    def __str__(self) -> str:
        return str(self.path)


def map_slides[Details, Result](
    executor: Executor,
    work: Callable[[Path, Details, Slots], Result],
    jobs: Sequence[SlideJob[Details]],
    needs: Needs,
) -> Iterator[tuple[str, Result | BadFileError]]:
    """Yield each slide's id with its result or its fault, as they come."""
    for job, outcome in executor.map(partial(_run, work), jobs, needs):
        yield job.slide, BadFileError(_CRASHED) if isinstance(outcome, WorkerDied) else outcome


def _run[Details, Result](
    work: Callable[[Path, Details, Slots], Result], job: SlideJob[Details], slots: Slots
) -> Result | BadFileError:
    if not job.path.exists():
        raise InputError(
            f"The worker on {socket.gethostname()} cannot see {job.path}. Slides are not copied to a cluster: "
            "put them where every node finds them under the same path."
        )
    try:
        return work(job.path, job.details, slots)
    except BadFileError as error:
        return error
    except MemoryError:
        return BadFileError("needs more memory than its worker has, and may be corrupt")
