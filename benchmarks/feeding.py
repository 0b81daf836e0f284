"""How many slots one driver keeps busy, with trials that only sleep.

python benchmarks/feeding.py [SLOTS] [TRIALS] [SECONDS]

The driver's side is whole: TPE, Tune, scoring, the record, the estimate and MLflow. Workers import no torch.
A slot is busy while its trial sleeps. The share runs from when every slot has started to the last trial's start.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil

from histotune.data_io.writer import Item, write_dataset
from histotune.search import ray_session, search
from histotune.search.compute.assignment import Assignment
from histotune.search.planning.resources import Node

SPACE = {
    "pruning": False,
    "evaluation": {"splits": 5},
    "model": {"instance_weight": {"uniform": [0.1, 0.9]}},
    "training": {"learning_rate": {"log_uniform": [1e-4, 1e-2]}, "weight_decay": {"log_uniform": [1e-4, 1e-2]}},
}


@dataclass
class Sleeper:
    held_out: list
    seconds: float

    def on_this_worker(self, threads, gpu_share):
        return self

    def run_trial(self, config, block_ends):
        assert "torch" not in sys.modules
        began = time.time()
        time.sleep(self.seconds)
        times, random = {"began": began, "ended": time.time()}, np.random.default_rng()
        yield [
            SimpleNamespace(split=split, fraction=1.0, logits=random.normal(size=(items, 2)), diagnostics=times)
            for split, items in enumerate(self.held_out)
        ]


def main(slots=64, trials=2000, seconds=20):
    slots, trials, seconds, process, usage = int(slots), int(trials), float(seconds), psutil.Process(), {}

    def note(update):
        usage[update.finished] = (process.memory_info().rss / 2**20, time.process_time())

    def sleeper(plan, share):
        return Sleeper([len(fold.validation) for fold in plan.folds], seconds)

    random = np.random.default_rng(0)
    items = [Item(f"s{n}", f"p{n}", "AB"[n % 2], random.normal(size=(2, 4)).astype(np.float32)) for n in range(40)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        ray_session(node=Node(slots, 0, slots * 2**32)),
        mock.patch.object(Assignment, "of", sleeper),
    ):
        dataset = write_dataset(Path(scratch, "data"), "bags", items)
        result = search(SPACE, dataset, Path(scratch, "run"), trials=trials, on_update=note)
    began, ended = (np.array([trial.diagnostics[key] for trial in result.trials]) for key in ("began", "ended"))
    first, last = np.sort(began)[slots - 1], began.max()
    steady = (ended.clip(first, last) - began.clip(first, last)).sum() / (slots * (last - first))
    whole = (ended - began).sum() / (slots * (ended.max() - began.min()))
    print(f"{slots} slots, {trials} trials of {seconds:g} s: {steady:.1%} busy; {whole:.1%} with the start and the end")
    marks = [trials * tenth // 10 for tenth in (1, 2, 4, 6, 8, 10)]
    print("| Trials finished | Driver's memory (MB) | Driver's CPU a trial (ms) |\n|---|---|---|")
    for before, mark in zip([1, *marks], marks, strict=False):
        print(f"| {mark} | {usage[mark][0]:.0f} | {(usage[mark][1] - usage[before][1]) / (mark - before) * 1e3:.0f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
