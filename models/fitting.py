"""Training and applying any recipe, temperature scaling included."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from ..data_io.dataset import Dataset, Indices
from .holdout import stratified_positions
from .task import Context, Diverged, Inference, Progress, Recipe, Split, Weights
from .temperature import fit_temperature

CALIBRATION_SHARE = 0.15
_TEMPERATURE = "calibration.temperature"
_STREAM = 1


def fit(recipe: Recipe, dataset: Dataset, splits: Sequence[Split], context: Context) -> Iterator[Progress]:
    """Train one model per split and yield its held-out logits, as `Recipe.train` does."""
    train = _train_and_scale if recipe.scales_temperature else type(recipe).train
    for progress in train(recipe, dataset, splits, context):
        if not np.isfinite(progress.logits).all():
            raise Diverged("the held-out logits are not finite")
        yield progress


def apply(
    recipe: Recipe, weights: Weights, classes: int, dataset: Dataset, items: Indices, device: str, embed: bool = False
) -> Inference:
    """Run the weights that `fit` gave on some items."""
    network = {name: tensor for name, tensor in weights.items() if name != _TEMPERATURE}
    inference = recipe.infer(network, classes, dataset, items, device, embed)
    return replace(inference, logits=inference.logits / float(weights.get(_TEMPERATURE, 1)))


def _train_and_scale(recipe: Recipe, dataset: Dataset, splits: Sequence[Split], context: Context) -> Iterator[Progress]:
    """Keep some training patients from the network, and fit the temperature on them alone."""
    aside = {split.number: _calibration_part(dataset, split, context.seed) for split in splits}
    reduced = [
        Split(split.number, np.setdiff1d(split.train, part), np.concatenate([part, split.held_out]))
        for split, part in zip(splits, aside.values(), strict=True)
    ]
    context = replace(context, epoch_size=round(context.epoch_size * (1 - CALIBRATION_SHARE)))
    for progress in recipe.train(dataset, reduced, context):
        part = aside[progress.split]
        patients = len(set(dataset.patients[part]))
        temperature = fit_temperature(progress.logits[: len(part)], dataset.labels[part], patients)
        yield replace(
            progress,
            logits=progress.logits[len(part) :] / temperature,
            diagnostics=progress.diagnostics | {"temperature": temperature},
            weights=progress.weights and progress.weights | {_TEMPERATURE: torch.tensor(temperature)},
        )


def _calibration_part(dataset: Dataset, split: Split, seed: int) -> Indices:
    train = split.train
    positions = stratified_positions(dataset.labels[train], dataset.patients[train], seed, _STREAM, split.number)
    return train[positions <= max(CALIBRATION_SHARE, positions.min())]
