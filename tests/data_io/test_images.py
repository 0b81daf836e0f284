from functools import partial

import numpy as np
import pytest
from PIL import Image

from histotune.data_io import image_files
from histotune.data_io.ingest import ingest_images
from histotune.data_io.inputs import open_inputs

RGB = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def shop(shop):
    shop.ingest = partial(shop.ingest, using=ingest_images)
    return shop


def save_images(shop, *names):
    for name in names:
        Image.fromarray((shop.bag(8, 12) * 40 + 128).clip(0, 255).astype(np.uint8)).save(shop.path(name))


def with_palette(pixels):
    colours, indices = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(indices.astype(np.uint8).reshape(pixels.shape[:2]))
    image.putpalette(colours.tobytes())
    return image


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.fromarray(RGB), RGB),
        (Image.fromarray(GREY), GREY),
        (with_palette(RGB), RGB),
        (Image.fromarray(RGB).convert("RGBA"), RGB),
        (Image.new("RGBA", (9, 6)), np.full_like(RGB, 255)),
        (Image.fromarray(GREY.astype(np.uint16) * 257), GREY),
        (Image.fromarray(np.rint(GREY / 255 * 4095).astype(np.uint16)), GREY),
    ],
    ids=["rgb", "grey", "palette", "opaque", "transparent", "16_bit", "12_bit"],
)
def test_pixel_formats(tmp_path, image, expected, suffix):
    image.save(tmp_path / f"image.{suffix}")
    with open_inputs(tmp_path / f"image.{suffix}", "images") as inputs:
        np.testing.assert_array_equal(inputs.array(0), np.atleast_3d(expected), strict=True)


def test_train_and_test_folders_with_repeated_names_and_junk(shop):
    save_images(shop, "train/a/1.png", "train/b/1.JPG", "test/a/1.tif", "train/.cache/2.png")
    shop.path("train/a/Thumbs.db").touch()
    shop.path("train/a/._1.png").touch()
    dataset = shop.ingest()
    assert (dataset.ids, dataset.labels.tolist()) == (["test/a/1", "train/a/1", "train/b/1"], [0, 0, 1])
    assert [(fold.train.tolist(), fold.test.tolist()) for fold in dataset.folds] == [([1, 2], [0])]


def test_a_table_of_paths_and_mixed_sizes(shop):
    save_images(shop, "x/1.png")
    Image.fromarray(RGB).save(shop.path("y/1.png"))
    dataset = shop.ingest("path,class\n/data/x/1.png,a\ny/1.png,b\n", max_side=9)
    assert dataset.shapes.tolist() == [[6, 9, 1], [6, 9, 3]]
    with open_inputs(shop.source, "images", max_side=dataset.provenance["max_side"]) as inputs:
        assert inputs.content_hashes == dataset.content_hashes


def test_a_patient_pattern_finds_leaks(shop):
    save_images(shop, "train/a/p1_0.png", "train/b/p2_0.png", "test/a/p1_1.png")
    assert "train and test (p1)" in shop.refusal(patient_pattern=r"(p\d+)_")
    assert "finds no patient in p2_0" in shop.refusal(patient_pattern="p1")
    assert "not a regular expression" in shop.refusal(patient_pattern="(")
    assert shop.ingest(patient_pattern=r"p\d+", drop_leaked=True).patients.tolist() == ["p1", "p1", "p2"]


def test_bad_images(shop, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 100)
    save_images(shop, "a/good.png", "b/fine.png", "a/cut.png")
    shop.path("a/cut.png").write_bytes(shop.path("a/cut.png").read_bytes()[:70])
    Image.new("L", (11, 10)).save(shop.path("a/huge.png"))
    Image.fromarray(GREY).save(shop.path("a/stack.tif"), append_images=[Image.fromarray(GREY)], save_all=True)
    message = shop.refusal()
    for part in ("cut.png cannot be read", "huge.png has over", "stack.tif is a stack"):
        assert part in message
    assert shop.ingest(skip_bad=True).ids == ["fine", "good"]
