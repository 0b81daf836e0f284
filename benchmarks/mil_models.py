"""Compare each MIL network with torchmil's version in the usual loop: speed, and validation AUC on TCGA lung.

    HISTOTUNE_DATA=FOLDER OMP_NUM_THREADS=1 taskset -c 1 python benchmarks/mil_models.py

Both sides have our default widths and dropout, and the same optimiser settings. torchmil has no CLAM-MB, so its
CLAM-SB, which does less, stands in. Speed is timed as in trainer.py. AUC is paired over the authors' training and
validation parts; no test part is read. Exits 1 if a stackable network is under 3 times as fast, or if the 95%
interval of a difference in AUC lies wholly below 0.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from mil_baselines import torchmil_version
from mil_data import authors_validation_splits, paper_sized, patient_splits, tcga_lung
from mil_plain import bags_and_labels, train_per_bag
from scipy import stats
from sklearn.metrics import roc_auc_score
from trainer import baseline_timer, median_times, recipe_timer

from histotune.models.mil.recipe import MilRecipe
from histotune.models.mil.registry import Networks
from histotune.models.precision import product_dtype
from histotune.models.task import Context

TARGET = 3
# Racing trains few splits at a time.
TIMED_SPLITS = 3
TIMED_EPOCHS = {"TCGA lung": 2, "1024 x 512": 8}
# For short training, so above the default rate.
OPTIMISER = {"learning_rate": 5e-4, "weight_decay": 1e-3}


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    print("|---" * len(cells) + "|")


def compare_speed(network, title, dataset, rounds, shortcut=True):
    splits = patient_splits(dataset, TIMED_SPLITS if network.stackable else 1)
    epochs = TIMED_EPOCHS[title] if network.stackable else 1
    timers = [baseline_timer(partial(torchmil_version, network, dataset.feature_dim), dataset, splits[0])]
    for precision, length in (("auto", epochs), ("float32", max(1, epochs // 2))):
        # Any cap, even one that no bag reaches, keeps mean pooling from reusing each bag's mean.
        training = {"epochs": length, "precision": precision, "max_instances": None if shortcut else 10**9}
        recipe = MilRecipe(model=network, training=training)
        timers.append(recipe_timer(recipe, dataset, splits))
    peer, *ours = median_times(timers, rounds)
    has_target = network.stackable and shortcut
    met = not has_target or peer / ours[0] >= TARGET
    cells = [cell for ms in ours for cell in (f"{ms:.3f}", f"{peer / ms:.1f}x")]
    name = network.name if shortcut else f"{network.name}, reading each bag"
    row(name, title, f"{peer:.3f}", *cells, ("met" if met else "MISSED") if has_target else "none")
    return met


def our_aucs(network, dataset, splits, epochs):
    recipe = MilRecipe(model=network, training={"epochs": epochs} | OPTIMISER)
    results = recipe.train(dataset, splits, Context(0, max(len(split.train) for split in splits)))
    return [
        roc_auc_score(dataset.labels[split.held_out], result.logits[:, 1] - result.logits[:, 0])
        for split, result in zip(splits, results, strict=True)
    ]


def peer_auc(network, dataset, split, epochs):
    torch.manual_seed(split.number)
    peer = torchmil_version(network, dataset.feature_dim)
    train_per_bag(peer, *bags_and_labels(dataset, split.train), epochs, **OPTIMISER)
    bags, labels = bags_and_labels(dataset, split.held_out)
    with torch.no_grad():
        return roc_auc_score(labels, [peer.eval().logit(bag).item() for bag in bags])


def compare_auc(network, dataset, splits, epochs):
    ours = our_aucs(network, dataset, splits, epochs)
    peers = [peer_auc(network, dataset, split, epochs) for split in splits]
    low, high = stats.ttest_rel(ours, peers).confidence_interval()
    difference = f"{np.mean(ours) - np.mean(peers):+.3f} ({low:+.3f} to {high:+.3f})"
    row(network.name, f"{np.mean(peers):.3f}", f"{np.mean(ours):.3f}", difference, "met" if high >= 0 else "MISSED")
    return high >= 0


def main():
    networks = {network().name: network() for network in get_args(Networks)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=networks, default=list(networks))
    parser.add_argument("--only", choices=["speed", "auc"])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=4, help="for the AUC")
    parser.add_argument("--splits", type=int, default=5, choices=range(2, 11), help="for the AUC")
    arguments = parser.parse_args()
    chosen, met = [networks[name] for name in arguments.models], []
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        lung = tcga_lung(Path(folder, "lung"))
        if lung is None:
            parser.error("HISTOTUNE_DATA does not name a folder that holds tcga_lung")
        if arguments.only != "auc":
            title = f"Milliseconds per bag. `precision: auto` is {product_dtype('auto', torch.device('cpu'))} here."
            header(title, "Model", "Bags", "torchmil", "Ours", "Ratio", "Ours, float32", "Ratio", f"Target {TARGET}x")
            for title, dataset in (("TCGA lung", lung), ("1024 x 512", paper_sized(Path(folder, "paper")))):
                met += [compare_speed(network, title, dataset, arguments.rounds) for network in chosen]
                for network in filter(lambda network: network.reads_only_the_mean, chosen):
                    compare_speed(network, title, dataset, arguments.rounds, shortcut=False)
        if arguments.only != "speed":
            title = f"Mean validation AUC on TCGA lung: {arguments.splits} folds, {arguments.epochs} epochs."
            header(title, "Model", "torchmil", "Ours", "Difference (95% interval)", "No worse than noise")
            splits = authors_validation_splits(lung, arguments.splits)
            met += [compare_auc(network, lung, splits, arguments.epochs) for network in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
