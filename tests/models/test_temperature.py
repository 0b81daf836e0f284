from typing import ClassVar

import numpy as np
import pytest
import torch
from scipy.special import softmax

from histotune.models.calibration import Calibration
from histotune.models.fitting import apply, fit
from histotune.models.task import Context, Inference, Progress, Recipe, Split
from histotune.models.temperature import fit_temperature


class Overconfident(Recipe):
    """Answers from the features at a fixed scale, and shows which items it was given."""

    dataset_kind: ClassVar = "bags"
    calibration: Calibration = Calibration(temperature_scaling=True)

    @property
    def scales_temperature(self):
        return self.calibration.temperature_scaling

    def train(self, dataset, splits, context):
        for split in splits:
            weights = {"trained_on": torch.tensor(split.train)}
            yield Progress(
                split.number, 1.0, self.infer(weights, 2, dataset, split.held_out, "cpu").logits, {}, weights
            )

    def infer(self, weights, classes, dataset, items, device, embed=True):
        means = np.array([dataset.array(item).mean(axis=0) for item in items])
        return Inference(100 * means[:, :2], means)


def test_the_true_temperature_is_recovered():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 3)) * 2
    labels = (softmax(logits, axis=1).cumsum(axis=1) < random.random((5000, 1))).sum(axis=1)
    assert fit_temperature(3 * logits, labels, 5000) == pytest.approx(3, rel=0.05)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits, labels = np.array([[1.0, 0], [0, 1], [1, 0], [0, 1]]), np.array([0, 1, 0, 1])
    assert softmax(logits / fit_temperature(logits, labels, 4), axis=1).max() == pytest.approx(5 / 6, abs=1e-3)


def test_the_temperature_is_fitted_on_patients_that_neither_train_nor_score(make_bags):
    split, context = Split(0, np.arange(120), np.arange(120, 160)), Context(0, 120)
    dataset = make_bags(patients=80, slides=2)
    (result,) = fit(Overconfident(), dataset, [split], context)
    trained_on = result.weights["trained_on"].numpy()
    aside = np.setdiff1d(split.train, trained_on)
    assert not set(dataset.patients[aside]) & set(dataset.patients[trained_on])
    raw = Overconfident().infer({}, 2, dataset, aside, "cpu").logits
    assert result.diagnostics["temperature"] == fit_temperature(raw, dataset.labels[aside], len(aside) // 2) > 5

    flipped = make_bags(patients=80, slides=2, relabel=lambda patient, label: label ^ (patient >= 60))
    (same,) = fit(Overconfident(), flipped, [split], context)
    np.testing.assert_array_equal(same.logits, result.logits)
    saved = apply(Overconfident(), result.weights, 2, dataset, split.held_out, "cpu")
    np.testing.assert_allclose(saved.logits, result.logits, rtol=1e-5)
