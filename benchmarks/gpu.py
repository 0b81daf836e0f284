"""Check CUDA against the CPU for both tasks, and time the paper's 32 splits beside the per-bag loop on that GPU.

    python benchmarks/gpu.py [--device cuda] [--epochs 200]

It runs from a bare checkout, on `models/` and `data_io/` alone. Exits 1 if results differ or 50x is missed.
"""

import argparse
import importlib.util
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType

if importlib.util.find_spec("histotune") is None:
    sys.modules["histotune"] = ModuleType("histotune")
    sys.modules["histotune"].__path__ = [str(Path(__file__).parents[1])]

import numpy as np
import torch
from mil_data import paper_sized, patient_splits
from mil_plain import PlainDsmil, bags_and_labels, train_per_bag

from histotune.data_io.writer import Item, write_dataset
from histotune.models.fitting import fit
from histotune.models.mil.network import NetworkConfig
from histotune.models.mil.recipe import MilRecipe
from histotune.models.mil.registry import REGISTERED
from histotune.models.multiscale.recipe import MultiscaleRecipe
from histotune.models.task import Context

TARGET = 50
# The largest difference from the CPU's float32 logits, as a share of the largest of those.
TOLERANCES = {"float32": 0.01, "bfloat16": 0.15}


def recipes(precision):
    training = {"epochs": 2, "precision": precision}
    for config in REGISTERED:
        section = "model" if issubclass(config, NetworkConfig) else "augmentation"
        # At the default rate the weights would hardly move, and a wrong hand-derived gradient would pass.
        yield config().name, MilRecipe(**{section: config()}, training=training | {"learning_rate": 2e-3})
    for backbone in ("test_resnet", "test_vit"):
        model = {"backbone": backbone, "weights": "random", "image_size": 32}
        yield backbone, MultiscaleRecipe(model=model, training=training | {"batch_size": 8})


def small_datasets(folder):
    random = np.random.default_rng(0)
    makers = {
        "bags": lambda label: random.normal(label, size=(random.integers(20, 60), 32)).astype(np.float32),
        "images": lambda label: (random.integers(150, size=(40, 40, 3)) + 100 * label).astype(np.uint8),
    }
    return {
        kind: write_dataset(folder / kind, kind, (Item(str(n), str(n), "ab"[n % 2], make(n % 2)) for n in range(30)))
        for kind, make in makers.items()
    }


def logits(recipe, dataset, splits, device):
    context = Context(0, max(len(split.train) for split in splits), device)
    return np.concatenate([one.logits for one in fit(recipe, dataset, splits, context) if one.fraction >= 1])


def results_agree(folder, device):
    datasets, agree = small_datasets(folder), []
    for precision, tolerance in TOLERANCES.items():
        for (name, exact), (_, recipe) in zip(recipes("float32"), recipes(precision), strict=True):
            dataset = datasets[recipe.dataset_kind]
            splits = patient_splits(dataset, 2)
            expected = logits(exact, dataset, splits, "cpu")
            difference = np.abs(logits(recipe, dataset, splits, device) - expected).max() / np.abs(expected).max()
            agree.append(difference <= tolerance)
            print(f"{name}, {precision}: {difference:.1e} {'ok' if agree[-1] else 'DIFFERS'}", flush=True)
    return all(agree)


def seconds(work, device):
    """Of the second run. Ours returns its logits to the CPU, but the plain loop leaves work queued."""
    for _ in range(2):
        began = time.perf_counter()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
    return time.perf_counter() - began


def speed_ratio(folder, device, epochs):
    dataset = paper_sized(folder / "paper")
    splits = patient_splits(dataset, 32)
    ours = seconds(lambda: logits(MilRecipe(training={"epochs": epochs}), dataset, splits, device), device)
    bags, labels = bags_and_labels(dataset, splits[0].train)
    bags, labels = [bag.to(device) for bag in bags], labels.to(device)
    network = PlainDsmil(dataset.feature_dim, 2, "mlp").to(device)
    plain = len(splits) * seconds(lambda: train_per_bag(network, bags, labels, epochs), device)
    print(f"32 splits, {epochs} epochs: {ours:.1f} s. The per-bag loop, 32 times one split: {plain:.1f} s.")
    print(f"{plain / ours:.1f}x, against a target of {TARGET}x")
    return plain / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        agree = results_agree(Path(scratch), options.device)
        fast = speed_ratio(Path(scratch), options.device, options.epochs) >= TARGET
    return 0 if agree and fast else 1


if __name__ == "__main__":
    sys.exit(main())
