"""Whether the estimate and the verdict hold, on many 40-patient cohorts of TCGA lung.

python -m benchmarks.honesty WORK_FOLDER [COHORTS]     (needs HISTOTUNE_DATA; resumes where it stopped)
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from histotune.search import search

from .cohorts import AUGMENTATIONS, draw_cohort, lung_dataset

PATIENTS = 40
SPACE = {
    "objective": "accuracy",
    "trials": 24,
    "evaluation": {"splits": 15},
    "model": {"query": "linear", "instance_weight": {"choice": [0, 0.25, 0.5, 0.75]}},
    "augmentation": AUGMENTATIONS,
    "training": {
        "epochs": 4,
        "learning_rate": {"log_uniform": [2e-4, 2e-2]},
        "weight_decay": {"log_uniform": [1e-4, 1e-1]},
        "standardise": {"choice": [False, True]},
    },
}
# At this rate the baseline stays as it was initialised.
CRIPPLED = {"baseline": {"training": {"learning_rate": 1e-9}}}
ARMS = {"shuffled": SPACE, "true": SPACE, "crippled": SPACE | CRIPPLED}


def one_cohort(lung, arm, seed, folder):
    cohort, space = (
        draw_cohort(lung, PATIENTS, seed, folder / "data", arm == "shuffled"),
        ARMS[arm] | {"seed": seed},
    )
    result = search(space, cohort.dataset, folder / "run", local=True, cpus=1)
    row = result.estimate | {
        "best": result.best.metrics["accuracy"],
        "better": result.findings.comparison.better,
    }
    if arm == "true":
        row["left_out"], row["ensemble"] = cohort.score_left_out(space, result.best.config, "accuracy")
    return row


def describe(arm, rows):
    column = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    print(f"{arm} ({len(rows)} cohorts): best validation score {column['best'].mean():.3f}")
    print(f"  estimate {column['value'].mean():.3f}, interval width {(column['high'] - column['low']).mean():.3f}")
    print(f"  called better than the baseline {column['better'].sum()} times")
    for name in ("left_out", "ensemble") if arm == "true" else ():
        covered = (column["low"] <= column[name]) & (column[name] <= column["high"])
        print(f"  {name} {column[name].mean():.3f}, inside the interval {covered.sum()} times")


def main(work, cohorts=100):
    torch.set_num_threads(1)
    lung, rows = lung_dataset(work), {arm: [] for arm in ARMS}
    for seed in range(int(cohorts)):
        for arm in ARMS:
            result = Path(work, "honesty", arm, str(seed), "result.json")
            if not result.exists():
                result.write_text(json.dumps(one_cohort(lung, arm, seed, result.parent)))
            rows[arm].append(json.loads(result.read_text()))
    for arm in ARMS:
        describe(arm, rows[arm])


if __name__ == "__main__":
    main(*sys.argv[1:])
