"""Distances between patch descriptors, after figure 3 of the MixUp-MIL paper."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import euclidean_distances

from ...data_io.dataset import Dataset, Indices
from ...models.scores import Floats
from ..record.read import Run
from .content import Picture, ReportTable, Section
from .drawing import BLUE, INK, canvas, label, picture

_SLIDES, _PATCHES_PER_SLIDE, _PAIRS = 180, 12, 10_000
_MOST_CLASSES_APART = 6
_QUANTILES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


def distances_section(run: Run, dataset: Dataset) -> Section:
    random = np.random.default_rng(0)
    # The run's labels, unlike the dataset's, leave out the test part.
    labels = run.scoring.labels
    items, descriptors = _sample_patches(dataset, labels, random)
    matrix = euclidean_distances(descriptors)
    distances: dict[str, Floats] = {}
    for name, pairs in _kinds_of_pair(items, labels[items], run.description.classes):
        if len(values := matrix[np.triu(pairs, 1)]):
            distances[name] = values[random.permutation(len(values))[:_PAIRS]]
    rows = [
        {"pair": name, "pairs": len(values), "mean": float(values.mean())}
        | {key: float(np.quantile(values, share)) for key, share in _QUANTILES.items()}
        for name, values in distances.items()
    ]
    return Section(
        "Descriptors",
        "After figure 3 of the MixUp-MIL paper. If patches of one slide lie much closer together than "
        "patches of two, mixing between slides makes descriptors unlike any real ones, and mixing within a "
        "slide is safer.",
        [_boxes(distances, len(np.unique(items)))],
        [ReportTable("distances", rows, shown=False)],
    )


def _sample_patches(dataset: Dataset, labels: Indices, random: np.random.Generator) -> tuple[Indices, Floats]:
    """A few descriptors from a few slides of each class, and the item that each came from."""
    classes = np.unique(labels[labels >= 0])
    per_class = max(2, _SLIDES // len(classes))
    slides = np.concatenate([random.permutation(np.flatnonzero(labels == one))[:per_class] for one in classes])
    bags = [bag[random.permutation(len(bag))[:_PATCHES_PER_SLIDE]] for bag in map(dataset.array, slides.tolist())]
    return np.repeat(slides, list(map(len, bags))), np.concatenate(bags, dtype=np.float64)


def _kinds_of_pair(items: Indices, labels: Indices, classes: list[str]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    same_slide, same_class = items[:, None] == items, labels[:, None] == labels
    yield "different classes", ~same_class
    yield "different slides", ~same_slide
    if len(classes) > _MOST_CLASSES_APART:
        yield "different slides of one class", same_class & ~same_slide
    else:
        for number, name in enumerate(classes):
            yield f"different slides of {name}", same_class & ~same_slide & (labels == number)
    yield "the same slide", same_slide


def _boxes(distances: dict[str, Floats], slides: int) -> Picture:
    axes = canvas(0.7 + 0.36 * len(distances), wide=True)
    axes.boxplot(
        list(distances.values()),
        tick_labels=[label(name, 48) for name in distances],
        orientation="horizontal",
        whis=(5, 95),
        widths=0.55,
        showfliers=False,
        patch_artist=True,
        boxprops={"facecolor": "#d5e3f4", "edgecolor": BLUE},
        medianprops={"color": INK, "linewidth": 1.5},
    )
    axes.invert_yaxis()
    axes.set_xlabel("Euclidean distance")
    return picture(
        axes,
        "Distance between two patches from…",
        f"Up to {_PAIRS:,} random pairs of each kind, from {slides} slides outside the test part. Boxes "
        "span the middle half, and whiskers the 5th to the 95th percentile.",
    )
