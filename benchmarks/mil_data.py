"""The bags that the MIL benchmarks train on."""

import csv
import os
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from sklearn.model_selection import StratifiedGroupKFold

from histotune.data_io.writer import Item, write_dataset
from histotune.models.task import Split

# Slides, median and longest bag, features and classes.
ODD_SIZES = {
    "few and wide": (20, 60, 2000, 2560, 2),
    "many": (10_000, 6, 500, 192, 30),
    "long": (40, 500, 100_000, 384, 4),
}


def paper_sized(out):
    """A synthetic cohort shaped like the MixUp-MIL paper's: 40 bags of 1024 x 512."""
    random = np.random.default_rng(0)
    bags = (np.abs(random.standard_normal((1024, 512), dtype=np.float32)) for _ in range(40))
    items = (Item(f"s{n}", f"p{n}", "ab"[n % 2], bag) for n, bag in enumerate(bags))
    return write_dataset(out, "bags", items, synthetic=True)


def skewed_bags(slides, median, longest, features, classes, seed=0):
    """Synthetic (bag, class) pairs. Lengths are log-normal quantiles up to `longest`, and the first bag has one row."""
    random = np.random.default_rng(seed)
    normal = stats.norm.ppf((np.arange(slides) + 0.5) / slides)
    lengths = np.rint(median * (longest / median) ** (normal / normal.max())).astype(int).clip(min=1)
    for number, length in enumerate([1, *random.permutation(lengths[1:])]):
        bag = random.standard_normal((length, features), dtype=np.float32)
        bag[::4, number % classes] += 2
        yield bag, number % classes


def skewed(out, *shape):
    items = (Item(f"s{n}", f"p{n}", f"c{label}", bag) for n, (bag, label) in enumerate(skewed_bags(*shape)))
    return write_dataset(out, "bags", items, synthetic=True)


def lung_folder():
    return Path(os.environ.get("HISTOTUNE_DATA", "")) / "tcga_lung"


def tcga_lung(out):
    """TCGA lung from the folder that HISTOTUNE_DATA names, or None if it is not there."""
    folder = lung_folder()
    if not folder.is_dir():
        return None
    with (folder / "labels.csv").open() as table:
        rows = {row["slide_id"].removesuffix(".svs"): row for row in csv.DictReader(table)}
    items = (
        Item(path.stem, row["case_id"], row["oncotree_code"], torch.load(path, weights_only=True).numpy())
        for path in sorted((folder / "features").glob("*.pt"))
        if (row := rows.get(path.stem))
    )
    return write_dataset(out, "bags", items)


def authors_validation_splits(lung, count):
    """The first folds' validation parts, and their training parts less the patients that the fold holds out."""
    splits = []
    for number in range(count):
        with (lung_folder() / "splits" / f"splits_{number}.csv").open() as table:
            rows = list(csv.DictReader(table))
        train, validation, test = (np.isin(lung.ids, [row[part] for row in rows]) for part in ("train", "val", "test"))
        train &= ~np.isin(lung.patients, lung.patients[validation | test])
        validation &= ~np.isin(lung.patients, lung.patients[test])
        splits.append(Split(number, np.flatnonzero(train), np.flatnonzero(validation)))
    return splits


def patient_splits(dataset, count):
    """Stratified 80/20 splits that keep each patient on one side."""
    folds = []
    while len(folds) < count:
        splitter = StratifiedGroupKFold(5, shuffle=True, random_state=len(folds))
        folds += splitter.split(dataset.labels, dataset.labels, dataset.patients)
    return [Split(number, *fold) for number, fold in enumerate(folds[:count])]
