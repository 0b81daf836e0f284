"""What racing saves and what it costs, beside an unpruned search and random pruning of equal cost.

python -m benchmarks.racing WORK_FOLDER [SAMPLER] [SEEDS]     (needs HISTOTUNE_DATA; resumes where it stopped)
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from histotune.search import search
from histotune.search.stats.selection import winner

from .cohorts import draw_cohort, lung_dataset

PATIENTS = 60
SPACE = {
    "objective": "accuracy",
    "trials": 80,
    "evaluation": {"splits": 32},
    "model": {"query": "linear", "instance_weight": {"choice": [0, 0.25, 0.5, 0.75, 1]}},
    "augmentation": {
        "one_of": [
            {"name": "none"},
            {"name": "sampling", "q": {"uniform": [0.25, 1]}},
            {"name": "inter_mixup", "pairs": {"choice": ["same_class", "any_class"]}},
            {"name": "intra_mixup", "alpha": "linear", "beta": {"uniform": [0, 1]}},
        ]
    },
    "training": {
        "epochs": 3,
        "learning_rate": {"log_uniform": [1e-5, 1e-1]},
        "weight_decay": {"log_uniform": [1e-4, 1]},
        "standardise": {"choice": [False, True]},
    },
}
# TPE draws its first trials at random, so they sample the space evenly.
RANDOM_TRIALS = slice(1, 10)
RANDOM_PRUNINGS = 3


def trials_of(cohort, sampler, seed, folder, pruning):
    space = SPACE | {"sampler": sampler, "seed": seed, "pruning": pruning}
    return search(space, cohort.dataset, folder / ("raced" if pruning else "unpruned"), local=True, cpus=1).trials


def one_seed(lung, sampler, seed, folder):
    cohort = draw_cohort(lung, PATIENTS, seed, folder / "data")
    unpruned, raced = (trials_of(cohort, sampler, seed, folder, pruning) for pruning in (False, True))

    scored = {}

    def worth(trial):
        if (key := json.dumps(trial.config)) not in scored:
            scored[key] = cohort.score_left_out(SPACE | {"seed": seed}, trial.config, ["accuracy"])["accuracy"]
        return scored[key]

    # Random pruning stops as many trials as racing did, at the same points, but picks them blindly. It is
    # given the unpruned search's proposals, which TPE made from full results: an advantage over racing.
    random, survivors = np.random.default_rng(seed), sum(trial.state == "complete" for trial in raced)
    blind = [
        winner([unpruned[0], *random.choice(unpruned[1:], survivors - 1, replace=False)], ["accuracy"])
        for _ in range(RANDOM_PRUNINGS)
    ]
    typical = sorted(unpruned[RANDOM_TRIALS], key=lambda trial: trial.metrics.get("accuracy", 0))
    return {
        "steps": sum(trial.work for trial in raced) / sum(trial.work for trial in unpruned),
        "raced": worth(winner(raced, ["accuracy"])),
        "unpruned": worth(winner(unpruned, ["accuracy"])),
        "random": float(np.mean([worth(trial) for trial in blind])),
        "median": worth(typical[len(typical) // 2]),
    }


def main(work, sampler="tpe", seeds=20):
    torch.set_num_threads(1)
    lung, results = lung_dataset(work), []
    for seed in range(int(seeds)):
        result = Path(work, "racing", sampler, str(seed), "result.json")
        if not result.exists():
            result.write_text(json.dumps(one_seed(lung, sampler, seed, result.parent)))
        results.append(json.loads(result.read_text()))
        print(seed, results[-1], flush=True)
    column = {name: np.array([result[name] for result in results]) for name in results[0]}
    print(f"Racing's share of the unpruned search's training steps: {column['steps'].mean():.1%}")
    print(f"Accuracy of racing's winner on the patients left out: {column['raced'].mean():.3f}")
    for name in ("unpruned", "random", "median"):
        gain = column["raced"] - column[name]
        low, high = stats.ttest_1samp(gain, 0).confidence_interval()
        print(f"{name}: {column[name].mean():.3f}; racing gains {gain.mean():+.3f} ({low:+.3f} to {high:+.3f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
