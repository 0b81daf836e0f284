"""Training on one GPU, beside the plain loops on that GPU. tests/models/test_cuda.py checks the results.

    python benchmarks/gpu.py

The data is synthetic, the loops are in float32, and each time is that of a second run. For bags, both sides have them
on the GPU, and ours includes its set-up and prediction. For images it is an epoch alone. Exits 1 if the
paper's 32 splits are under 50 times as fast.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from image_plain import VIEWS, PlainNetwork, train_epoch
from mil_data import paper_sized, patient_splits, skewed
from mil_plain import PlainDsmil, bags_and_labels, multilinear_mixup, train_per_bag

from histotune.data_io.writer import Item, write_dataset
from histotune.models.mil.recipe import MilRecipe
from histotune.models.multiscale.recipe import MultiscaleRecipe
from histotune.models.task import Context, Split

TARGET = 50
BASELINE_STEPS = 640


def seconds(work):
    for _ in range(2):
        began = time.perf_counter()
        work()
        torch.cuda.synchronize()
    return time.perf_counter() - began


def compare_mil(title, dataset, count, epochs, mixup=False):
    splits = patient_splits(dataset, count)
    augmentation = {"name": "intra_mixup", "beta": 1} if mixup else []
    recipe = MilRecipe(augmentation=augmentation, training={"epochs": epochs})
    context = Context(0, max(len(split.train) for split in splits), "cuda")
    ours = seconds(lambda: list(recipe.train(dataset, splits, context)))
    bags, labels = bags_and_labels(dataset, splits[0].train)
    bags, labels, timed_epochs = [bag.cuda() for bag in bags], labels.cuda(), -(-BASELINE_STEPS // len(bags))
    network, augment = PlainDsmil(dataset.feature_dim, 2, "mlp").cuda(), multilinear_mixup if mixup else None
    plain = (
        seconds(partial(train_per_bag, network, bags, labels, timed_epochs, augment)) / timed_epochs * epochs * count
    )
    print(
        f"| {title}{', MixUp' if mixup else ''} | {count} | {epochs} | {plain:.0f} | {ours:.1f} | {plain / ours:.0f}x |"
    )
    return plain / ours


def compare_images(folder, count=1024, batch=128):
    """The plain loop gets its views ready-made on the GPU, which no data loader could better."""
    pixels = np.random.default_rng(0).integers(255, size=(count, 150, 150, 3), dtype=np.uint8)
    dataset = write_dataset(folder, "images", (Item(str(n), str(n), "ab"[n % 2], one) for n, one in enumerate(pixels)))
    network = PlainNetwork("resnet50", 2).cuda()
    batches = [(torch.randn(VIEWS, batch, 3, 160, 160).cuda(), torch.arange(batch).cuda() % 2)] * (count // batch)
    plain = seconds(partial(train_epoch, network, torch.optim.Adam(network.parameters(), 1e-4), batches))
    print(f"\nResNet-50, plain loop: {count / plain:.0f} images a second")
    for precision in ("auto", "float32"):
        recipe = MultiscaleRecipe(
            model={"weights": "random"}, augmentation={"name": "flips"}, training={"precision": precision}
        )
        epochs = recipe.train(dataset, [Split(0, np.arange(count), np.arange(0))], Context(0, count, "cuda"))
        ours = seconds(partial(next, epochs))
        print(f"Ours, precision {precision}: {count / ours:.0f} images a second, {plain / ours:.1f}x")


def main():
    torch.set_num_threads(1)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Bags | Splits | Epochs | Per-bag loop (s) | Ours (s) | Ratio |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        paper = paper_sized(Path(scratch, "paper"))
        ratio = compare_mil("1024 x 512", paper, 32, 200)
        compare_mil("1024 x 512", paper, 32, 200, mixup=True)
        compare_mil("1024 x 512", paper, 5, 200)
        compare_mil("Median 42 x 192", skewed(Path(scratch, "short"), 400, 42, 300, 192, 2), 10, 20)
        compare_mil("Median 4,000 x 1,024", skewed(Path(scratch, "long"), 100, 4000, 40_000, 1024, 2), 10, 20)
        compare_images(Path(scratch, "images"))
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
