"""Show on TCGA lung that bfloat16 and float32 differ by less than seeds do.

    HISTOTUNE_DATA=FOLDER OMP_NUM_THREADS=1 python benchmarks/mil_precision.py

Each figure is a mean over patient-grouped splits. Exits 1 if, for either metric, the mean absolute difference
between the precisions at one seed is not below the standard deviation between seeds.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from mil_data import patient_splits, tcga_lung
from scipy.special import softmax
from sklearn.metrics import log_loss, roc_auc_score

from histotune.models.mil.recipe import MilRecipe
from histotune.models.task import Context

METRICS = {"auc": roc_auc_score, "nll": log_loss}


def scores(dataset, splits, epochs, precision, seed):
    recipe = MilRecipe.model_validate({"training": {"epochs": epochs, "precision": precision}})
    results = recipe.train(dataset, splits, Context(seed, max(len(split.train) for split in splits)))
    predictions = [
        (dataset.labels[split.held_out], softmax(result.logits, axis=1)[:, 1])
        for split, result in zip(splits, results, strict=True)
    ]
    return [np.mean([metric(*pair) for pair in predictions]) for metric in METRICS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        dataset = tcga_lung(Path(folder, "lung"))
        if dataset is None:
            parser.error("HISTOTUNE_DATA does not name a folder that holds tcga_lung")
        splits = patient_splits(dataset, arguments.splits)
        exact, rounded = (
            np.array([scores(dataset, splits, arguments.epochs, precision, seed) for seed in range(arguments.seeds)])
            for precision in ("float32", "bfloat16")
        )
    difference, spread = np.abs(exact - rounded).mean(axis=0), exact.std(axis=0, ddof=1)
    print("| Metric | float32 | bfloat16 | Between precisions | Between seeds |\n" + "|---" * 5 + "|")
    for name, *values in zip(METRICS, exact.mean(axis=0), rounded.mean(axis=0), difference, spread, strict=True):
        print("|", name, "|", " | ".join(f"{value:.4f}" for value in values), "|")
    return 0 if (difference < spread).all() else 1


if __name__ == "__main__":
    sys.exit(main())
