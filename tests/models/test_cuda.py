"""The CUDA path against the CPU's float32. It needs `models/` and `data_io/` alone, and neither Ray nor MLflow."""

import numpy as np
import pytest
import torch
from mil.cohorts import SPLITS, planted_bags, recipe, write_bags
from mil.own_components import Thinning, TopMean

from histotune.data_io.writer import Item, write_dataset
from histotune.models.backbones.pretrained import create_trunk
from histotune.models.encoders.encoder import Encoder
from histotune.models.encoders.stain import Macenko
from histotune.models.fitting import apply, fit
from histotune.models.memory import available_gpu_memory, take_gpu_share
from histotune.models.mil import replay, store
from histotune.models.mil.augmentations.intra_mixup import IntraMixup
from histotune.models.mil.network import NetworkConfig
from histotune.models.mil.networks.clam import ClamSb
from histotune.models.mil.networks.dsmil import Dsmil
from histotune.models.mil.registry import REGISTERED
from histotune.models.multiscale.recipe import MultiscaleRecipe
from histotune.models.task import Context
from histotune.search.inference.heatmaps.evidence import patch_values

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
# The largest difference, as a share of the largest value.
PRECISIONS = pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("bfloat16", 0.1)])


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    return write_bags(tmp_path_factory.mktemp("bags"), *planted_bags(range(20, 74, 3), features=32))


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    pixels = np.random.default_rng(0).integers(150, size=(18, 40, 40, 3), dtype=np.uint8)
    items = (Item(str(n), str(n), "ab"[n % 2], image + 100 * (n % 2)) for n, image in enumerate(pixels))
    return write_dataset(tmp_path_factory.mktemp("images") / "images", "images", items)


def trained(settings, dataset, device):
    return [one for one in fit(settings, dataset, SPLITS, Context(0, 12, device, True)) if one.fraction >= 1]


def logits(settings, dataset, device):
    return np.concatenate([one.logits for one in trained(settings, dataset, device)])


def assert_near(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@PRECISIONS
@pytest.mark.parametrize("component", [*REGISTERED, TopMean])
def test_each_mil_component_trains_as_on_the_cpu(component, precision, tolerance, bags):
    parts = (component(), ()) if issubclass(component, NetworkConfig) else (Dsmil(), (component(),))
    expected = logits(recipe(*parts), bags, "cpu")
    assert_near(logits(recipe(*parts, precision=precision), bags, "cuda"), expected, tolerance)


def test_an_own_augmentation_is_seeded(bags):
    settings = recipe(Dsmil(), (Thinning(), IntraMixup()), standardise=True)
    assert_near(logits(settings, bags, "cuda"), logits(settings, bags, "cuda"), 1e-5)


def test_graphs_and_resident_bags_change_no_result(bags, monkeypatch):
    settings = recipe(ClamSb(), (IntraMixup(),), epochs=6, weight_averaging=0.5, standardise=True)
    fast = trained(settings, bags, "cuda")
    monkeypatch.setattr(replay, "_LARGEST_BAGS_BYTES", 0)
    monkeypatch.setattr(store, "_stores", {})
    monkeypatch.setattr(store, "resident_budget", lambda device: 0)
    for one, plain in zip(fast, trained(settings, bags, "cuda"), strict=True):
        assert_near(one.logits, plain.logits, 1e-4)
        assert one.diagnostics == pytest.approx(plain.diagnostics, rel=1e-4)


def test_a_small_share_of_the_gpu_gives_the_same_result(tmp_path):
    dataset = write_bags(tmp_path, *planted_bags([20_000] * 18, features=512))
    settings = recipe(Dsmil(), (IntraMixup(),), epochs=1, learning_rate=2e-4)
    expected = logits(settings, dataset, "cuda")
    store._stores.clear()
    torch.cuda.empty_cache()
    take_gpu_share(2**30 / torch.cuda.get_device_properties().total_memory)
    try:
        assert available_gpu_memory(torch.device("cuda")) < 2**30
        assert_near(logits(settings, dataset, "cuda"), expected, 0.01)
    finally:
        take_gpu_share(1)


def test_trainings_leave_no_memory_behind(bags):
    def reserved_after(trainings):
        for _ in range(trainings):
            trained(recipe(Dsmil()), bags, "cuda")
        return torch.cuda.memory_reserved()

    assert reserved_after(3) + 2**25 > reserved_after(40)


def test_weights_from_a_gpu_predict_and_explain_alike_on_both(bags):
    settings = recipe(Dsmil(), standardise=True)
    (first, *_), devices = trained(settings, bags, "cuda"), ("cuda", "cpu")
    for device in devices:
        assert_near(apply(settings, first.weights, 2, bags, SPLITS[0].held_out, device).logits, first.logits, 1e-4)
    predictors = [settings.predictor(first.weights, 32, 2, device) for device in devices]
    found, expected = (patch_values([predictor], bags.array(0), 1) for predictor in predictors)
    assert_near(found["evidence"], expected["evidence"], 1e-3)


@PRECISIONS
@pytest.mark.parametrize(
    ("model", "augmentation"),
    [
        ({"backbone": "test_vit"}, []),
        ({"backbone": "test_resnet", "trainable_stages": 1}, ["flips"]),
        ({"backbone": "test_resnet", "crop_centre": "jitter"}, ["flips", "colour_jitter", "mixup"]),
    ],
)
def test_images_train_as_on_the_cpu(model, augmentation, precision, tolerance, images):
    def settings(precision):
        return MultiscaleRecipe(
            model=model | {"weights": "random", "image_size": 32},
            augmentation=[{"name": name} for name in augmentation],
            training={"epochs": 2, "batch_size": 6, "precision": precision},
        )

    assert_near(logits(settings(precision), images, "cuda"), logits(settings("float32"), images, "cpu"), tolerance)


@PRECISIONS
def test_patches_are_encoded_as_on_the_cpu(precision, tolerance):
    patches = np.random.default_rng(0).integers(40, 200, size=(8, 64, 64, 3), dtype=np.uint8)
    trunk, stain = create_trunk("resnet18", "random", 64).eval().requires_grad_(False), Macenko.fit(patches)
    expected = Encoder(trunk, 64, "float32")(patches, stain)
    assert stain is not None
    assert_near(Encoder(trunk, 64, precision, "cuda")(patches, stain), expected, tolerance)
