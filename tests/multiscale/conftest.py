import numpy as np
import pytest

from histotune.data_io.writer import Item, write_dataset
from histotune.models.multiscale.recipe import MultiscaleRecipe
from histotune.models.task import Context, Split

SHAPES = [(40, 40, 3), (32, 48, 1), (50, 36, 3)]


@pytest.fixture(scope="session")
def make_images(tmp_path_factory):
    """24 images of mixed sizes and channels. Odd ones are brighter."""

    def make(labels):
        rng = np.random.default_rng(0)
        items = (
            Item(str(i), str(i), label, (rng.integers(0, 150, SHAPES[i % 3]) + i % 2 * 100).astype(np.uint8))
            for i, label in enumerate(labels)
        )
        return write_dataset(tmp_path_factory.mktemp("images") / "dataset", "images", items)

    return make


@pytest.fixture(scope="session")
def images(make_images):
    return make_images("ab" * 12)


@pytest.fixture(scope="session")
def tiny():
    """A recipe that trains in a fraction of a second, with the given changes."""

    def recipe(model=(), training=(), **others):
        return MultiscaleRecipe(
            model={"backbone": "test_resnet", "weights": "random", "image_size": 32, **dict(model)},
            training={"epochs": 1, "batch_size": 8, "learning_rate": 1e-3, **dict(training)},
            **others,
        )

    return recipe


@pytest.fixture(scope="session")
def train(images):
    """The last progress of training on 16 images and predicting 8."""

    def last(recipe, seed=0, split=0, dataset=images, epoch_size=16):
        splits = [Split(split, np.arange(16), np.arange(16, 24))]
        return list(recipe.train(dataset, splits, Context(seed, epoch_size, keep_weights=True)))[-1]

    return last
