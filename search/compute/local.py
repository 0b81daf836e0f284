"""Work in a plain loop in this process, on the CPU or one GPU."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import override

import torch

from ...data_io.errors import InputError
from ..planning.resources import Needs, Slots, local_node, share_out, use_slot
from .assignment import Assignment, SharedPath
from .executor import Executor, TrialSource, job_error


class LocalExecutor(Executor):
    @override
    def __exit__(self, *exception: object) -> None:
        """It starts nothing, so there is nothing to stop."""

    @override
    def check(self, needs: Needs) -> None:
        if (needs.request.parallel or 1) > 1:
            raise InputError("--local trains one model at a time. Leave out --parallel, or --local.")
        self.slots(1, needs)

    @override
    def slots(self, jobs: int, needs: Needs) -> Slots:
        return share_out([local_node()], 1, needs)

    @override
    def share(self, path: Path) -> SharedPath:
        return SharedPath(path)

    @override
    def run_trials(self, source: TrialSource, assignment: Assignment, needs: Needs, deadline: float) -> None:
        slots = self.slots(1, needs)
        with borrowing_this_process(slots):
            assignment = assignment.on_this_worker(slots.cpus, slots.gpus)
            while time.monotonic() < deadline and (trial := source.start_next()):
                with closing(assignment.run_trial(trial.config, trial.block_ends)) as reports:
                    for report in reports:
                        if not source.receive(trial.number, report) or time.monotonic() > deadline:
                            break

    @override
    def map[Job, Result](
        self, work: Callable[[Job, Slots], Result], jobs: Sequence[Job], needs: Needs
    ) -> Iterator[tuple[Job, Result]]:
        slots = self.slots(1, needs)
        for job in jobs:
            try:
                with borrowing_this_process(slots):
                    result = work(job, slots)
            except Exception as error:
                raise job_error(job, error) from error
            yield job, result


@contextmanager
def borrowing_this_process(slots: Slots) -> Iterator[None]:
    """Work sets torch's threads and its share of the GPU. Afterwards, the caller's program gets its own back."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        use_slot(threads, math.ceil(slots.gpus))
