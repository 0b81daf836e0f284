"""Generated cohorts, and short ways to train on them."""

import numpy as np
from pydantic import create_model

from histotune.data_io.writer import Item, write_dataset
from histotune.models.mil.network import NetworkConfig
from histotune.models.mil.plan import Augmentation
from histotune.models.mil.recipe import MilRecipe
from histotune.models.task import Context, Split

RAGGED_LENGTHS = [1, 2, 3, 30, 5, 17, 8, 40, 11, 4, 23, 6, 9, 1, 35, 13, 7, 19]
SPLITS = [
    Split(0, np.arange(12), np.arange(12, 18)),
    Split(1, np.arange(8, 18), np.arange(8)),
    Split(5, np.arange(3, 10), np.array([17, 0, 12])),
]

OpenRecipe = create_model(
    "OpenRecipe", __base__=MilRecipe, model=(NetworkConfig, ...), augmentation=(tuple[Augmentation, ...], ())
)


def write_bags(folder, bags, labels):
    items = [Item(f"s{n}", f"p{n}", f"c{labels[n]}", bag) for n, bag in enumerate(bags)]
    return write_dataset(folder / "dataset", "bags", items, synthetic=True)


def planted_bags(lengths, classes=2, features=6):
    """Bags and labels, where a third of a bag's instances are raised in the feature of its class."""
    random = np.random.default_rng(0)
    labels = np.arange(len(lengths)) % classes
    bags = [random.standard_normal((length, features), dtype=np.float32) for length in lengths]
    for bag, label in zip(bags, labels, strict=True):
        bag[::3, label] += 4
    return bags, labels


def recipe(model, augmentation=(), calibration=None, **training):
    """A short float32 recipe that also takes components from outside the registry."""
    training = {"epochs": 2, "learning_rate": 3e-3, "precision": "float32"} | training
    return OpenRecipe(model=model, augmentation=augmentation, training=training, calibration=calibration or {})


def train(recipe, dataset, splits=SPLITS, seed=0, epoch_size=12):
    return list(recipe.train(dataset, splits, Context(seed, epoch_size, keep_weights=True)))


def assert_same_results(first, second, tolerance=2e-4):
    assert [progress.split for progress in first] == [progress.split for progress in second]
    for one, other in zip(first, second, strict=True):
        np.testing.assert_allclose(one.logits, other.logits, atol=tolerance, rtol=0)
