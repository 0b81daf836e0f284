"""Time the MIL trainer beside torchmil and the plain per-bag loop, on one core.

    HISTOTUNE_DATA=FOLDER OMP_NUM_THREADS=1 taskset -c 1 python benchmarks/trainer.py

The contenders take turns, and each figure is the median process CPU time per training bag. Ours is the whole
of `MilRecipe.train`, set-up and held-out prediction included; the baselines only train. Ratios are against
the faster baseline. Exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from mil_baselines import torchmil_version
from mil_data import paper_sized, patient_splits, tcga_lung
from mil_plain import PlainDsmil, bags_and_labels, multilinear_mixup, train_per_bag

from histotune.models.mil.networks.dsmil import Dsmil
from histotune.models.mil.recipe import MilRecipe
from histotune.models.precision import product_dtype
from histotune.models.task import Context


@dataclass(frozen=True)
class Case:
    data: str
    query: str
    mixup: bool
    splits: int
    epochs: int
    target: float

    def __str__(self):
        return f"{self.data}, {self.query}, {'multilinear' if self.mixup else 'none'}, {self.splits} splits"


CASES = [
    Case("1024 x 512", "mlp", False, splits=4, epochs=20, target=4),
    Case("1024 x 512", "mlp", True, splits=4, epochs=20, target=4),
    Case("1024 x 512", "linear", False, splits=4, epochs=40, target=10),
    Case("1024 x 512", "linear", True, splits=4, epochs=40, target=7),
    Case("TCGA lung", "mlp", False, splits=2, epochs=5, target=3),
    Case("TCGA lung", "mlp", False, splits=4, epochs=5, target=3),
    Case("TCGA lung", "mlp", False, splits=32, epochs=2, target=3),
]
BASELINE_STEPS = 128


def milliseconds_per_bag(work, bags):
    start = time.process_time()
    work()
    return (time.process_time() - start) / bags * 1e3


def recipe_timer(recipe, dataset, splits):
    context = Context(seed=0, epoch_size=max(len(split.train) for split in splits))
    # Bags that a shorter split redraws to keep up with the stack are not counted as work done.
    bags = recipe.training.epochs * sum(len(split.train) for split in splits)
    return partial(milliseconds_per_bag, lambda: list(recipe.train(dataset, splits, context)), bags)


def baseline_timer(new_network, dataset, split, mixup=False):
    bags, labels = bags_and_labels(dataset, split.train)
    epochs = max(1, BASELINE_STEPS // len(bags))

    def timer():
        work = partial(train_per_bag, new_network(), bags, labels, epochs, multilinear_mixup if mixup else None)
        return milliseconds_per_bag(work, epochs * len(bags))

    return timer


def median_times(timers, rounds):
    """The timers take turns. A first round warms up."""
    times = [[timer() for timer in timers] for _ in range(1 + rounds)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def measure(case, dataset, rounds):
    """Median times of the plain loop, torchmil, ours, and ours in float32."""
    splits, model, features = patient_splits(dataset, case.splits), Dsmil(query=case.query), dataset.feature_dim
    networks = (
        partial(PlainDsmil, features, len(dataset.classes), case.query),
        partial(torchmil_version, model, features),
    )
    timers = [baseline_timer(network, dataset, splits[0], case.mixup) for network in networks]
    augmentation = {"name": "intra_mixup", "alpha": "multilinear", "beta": 1} if case.mixup else []
    # float32 is shorter, to keep the run brief; set-up and prediction then count for more, against us.
    for precision, epochs in (("auto", case.epochs), ("float32", max(1, case.epochs // 4))):
        recipe = MilRecipe(model=model, augmentation=augmentation, training={"epochs": epochs, "precision": precision})
        timers.append(recipe_timer(recipe, dataset, splits))
    return median_times(timers, rounds)


def report(case, plain, peer, ours, ours_float32):
    """Print a row of the table, and say whether its target was met."""
    baseline = min(plain, peer)
    met = baseline / ours >= case.target
    cells = [case, *(f"{ms:.3f}" for ms in (plain, peer, ours)), f"{baseline / ours:.1f}x"]
    cells += [
        f"{ours_float32:.3f}",
        f"{baseline / ours_float32:.1f}x",
        f"{case.target}x {'met' if met else 'MISSED'}",
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        datasets = {
            "1024 x 512": paper_sized(Path(folder, "paper")),
            "TCGA lung": tcga_lung(Path(folder, "lung")),
        }
        if datasets["TCGA lung"] is None:
            print("Skipping TCGA lung: HISTOTUNE_DATA does not name a folder that holds tcga_lung.")
        print(f"Milliseconds per bag. `precision: auto` is {product_dtype('auto', torch.device('cpu'))} here.\n")
        print("| Case | Plain | torchmil | Ours | Ratio | Ours, float32 | Ratio | Target |\n" + "|---" * 8 + "|")
        cases = [case for case in CASES if arguments.only in str(case) and datasets[case.data] is not None]
        met = [report(case, *measure(case, datasets[case.data], arguments.rounds)) for case in cases]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
