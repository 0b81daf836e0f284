"""Multi-scale training against a plain float32 torchvision loop over the same files, model and views.

    HISTOTUNE_DATA=folder python benchmarks/multiscale.py [--backbone resnet18] [--batch-size 128]

The folder holds kather5000/, with a folder of tiles per class. An image is one tile with its three views.
Every contender runs in a fresh process on one thread, is timed in CPU seconds, and has a first epoch to
warm up. Weights are random, which costs the same, and nothing is scored.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
import torchvision
from image_plain import SIZE, VIEWS, PlainNetwork, plain_views, train_epoch

from histotune.data_io.dataset import Dataset
from histotune.data_io.ingest import ingest_images
from histotune.models.multiscale.recipe import MultiscaleRecipe
from histotune.models.task import Context, Split


def plain_epochs(folder, options):
    files = torchvision.datasets.ImageFolder(folder / "tiles", plain_views)
    loader = torch.utils.data.DataLoader(files, options.batch_size, shuffle=True)
    network = PlainNetwork(options.backbone, len(files.classes))
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)
    for _ in range(options.epochs + 1):
        train_epoch(network, optimiser, loader)
        yield


def our_epochs(folder, options, precision, stages):
    dataset = Dataset(folder / "dataset")
    recipe = MultiscaleRecipe(
        model={"backbone": options.backbone, "weights": "random", "trainable_stages": stages},
        training={"epochs": options.epochs + 1, "batch_size": options.batch_size, "precision": precision},
    )
    items = np.arange(len(dataset))
    return recipe.train(dataset, [Split(0, items, items[:0])], Context(seed=0, epoch_size=len(items)))


CONTENDERS = {
    "torchvision": (plain_epochs, ()),
    "histotune": (our_epochs, ("auto", "all")),
    "float32": (our_epochs, ("float32", "all")),
    "last-stage": (our_epochs, ("auto", 1)),
}


def measure(name, folder, options):
    """CPU seconds of the median epoch after the first, and the process's peak memory in GB."""
    torch.set_num_threads(1)
    epochs, settings = CONTENDERS[name]
    ends = [time.process_time() for _ in epochs(folder, options, *settings)]
    return np.median(np.diff(ends)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def link_tiles(source, folder, count):
    tiles = sorted(source.glob("*/*"))
    for position in np.linspace(0, len(tiles) - 1, count, dtype=int):
        link = folder / tiles[position].relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(tiles[position])


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backbone", choices=["resnet18", "resnet50"], default="resnet50")
    parser.add_argument("--batch-size", type=int, default=64, help="the baseline needs 11 GB at 64")
    parser.add_argument("--images", type=int, default=128, help="images per epoch")
    parser.add_argument("--epochs", type=int, default=1, help="timed epochs")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    if "HISTOTUNE_DATA" not in os.environ:
        parser.error("set HISTOTUNE_DATA to the folder that holds kather5000/")
    return parser.parse_args()


def main():
    options = parse_options()
    print(f"{options.backbone}, {SIZE} px, {VIEWS} views, batch {options.batch_size}, torch {torch.__version__}")
    seconds = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        link_tiles(Path(os.environ["HISTOTUNE_DATA"]).resolve() / "kather5000", folder / "tiles", options.images)
        ingest_images(folder / "tiles", out=folder / "dataset")
        for name in options.only:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds[name], peak = process.submit(measure, name, folder, options).result()
            ratio = f"{seconds['torchvision'] / seconds[name]:6.2f}x" if "torchvision" in seconds else ""
            print(f"{name:12} {options.images / seconds[name]:7.2f} images/s {ratio}  peak {peak:.1f} GB")


if __name__ == "__main__":
    main()
