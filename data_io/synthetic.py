"""Generated cohorts with a planted signal, written as the raw files that a user would bring."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .folders import new_folder


class SyntheticFiles(NamedTuple):
    """The `source` and `labels` to ingest."""

    source: Path
    labels: Path


def write_synthetic_features(
    folder: Path | str,
    *,
    patients: int = 60,
    classes: int = 2,
    feature_dim: int = 32,
    instances: tuple[int, int] = (16, 48),
    signal: float = 3.0,
    seed: int = 0,
) -> SyntheticFiles:
    """Write `features/*.npy` and `labels.csv` into the new `folder`.

    About a third of a slide's instances are shifted by `signal` along its class's direction. Each patient has
    an offset of their own, which blurs the classes, and every fifth has two slides. Cohorts of different
    seeds share the directions, so one can serve as another's external test.
    """
    random = np.random.default_rng(seed)
    directions = np.random.default_rng(0).normal(size=(classes, feature_dim))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rows = []
    with new_folder(Path(folder)) as draft:
        (draft / "features").mkdir()
        for number in range(patients):
            patient, label = f"synthetic_{seed}_{number:04d}", number % classes
            offset = random.normal(scale=0.3, size=feature_dim)
            for slide in [f"{patient}_a", f"{patient}_b"][: 2 if number % 5 == 4 else 1]:
                bag = random.normal(offset, size=(random.integers(*instances, endpoint=True), feature_dim))
                bag[: max(1, round(len(bag) * random.uniform(0.15, 0.5)))] += signal * directions[label]
                np.save(draft / "features" / f"{slide}.npy", random.permutation(bag).astype(np.float32))
                rows.append((slide, patient, f"class_{label}"))
        _write_labels(draft, "slide_id", rows)
    return SyntheticFiles(Path(folder) / "features", Path(folder) / "labels.csv")


def write_synthetic_images(
    folder: Path | str, *, images: int = 240, classes: int = 2, size: int = 32, seed: int = 0
) -> SyntheticFiles:
    """Write `images/*.png` and `labels.csv` into the new `folder`, two images to a patient.

    Dark nuclei lie on a pink ground. Later classes have more of them, and neighbouring classes overlap.
    """
    random = np.random.default_rng(seed)
    rows = []
    with new_folder(Path(folder)) as draft:
        (draft / "images").mkdir()
        for number in range(images):
            name, label = f"synthetic_{seed}_{number:05d}", number // 2 % classes
            nuclei = max(0, round(random.normal(5 + 9 * label, 3)))
            Image.fromarray(_tile(random, size, nuclei)).save(draft / "images" / f"{name}.png")
            rows.append((name, f"synthetic_{seed}_patient_{number // 2:04d}", f"class_{label}"))
        _write_labels(draft, "image_id", rows)
    return SyntheticFiles(Path(folder) / "images", Path(folder) / "labels.csv")


def _tile(random: np.random.Generator, size: int, nuclei: int) -> NDArray[np.uint8]:
    pixels = np.full((size, size, 3), random.normal((230, 180, 205), 4))
    y, x = np.mgrid[:size, :size] / size
    for centre_y, centre_x in random.uniform(size=(nuclei, 2)):
        pixels[np.hypot(y - centre_y, x - centre_x) < 0.07] = random.normal((90, 50, 130), 10)
    return random.normal(pixels, 10).clip(0, 255).astype(np.uint8)


def _write_labels(folder: Path, id_column: str, rows: list[tuple[str, str, str]]) -> None:
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([(id_column, "patient_id", "label"), *rows])
