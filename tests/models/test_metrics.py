import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn import metrics as sk
from torchmetrics.functional.classification import multiclass_calibration_error

from histotune.models.metrics import metric_names
from histotune.models.scores import Scores


def predictions(classes, count=200):
    random = np.random.default_rng(classes)
    labels = random.integers(classes, size=count)
    # Rounding makes ties, which rank metrics must handle.
    logits = np.round(random.normal(size=(count, classes)) + 1.5 * np.eye(classes)[labels], 1)
    return labels, softmax(logits, axis=1)


def test_ece_matches_a_worked_example():
    # Five bins. (0.4, 0.6] holds 0.6 (right) and 0.55 (wrong); (0.6, 0.8] holds 0.8 (right);
    # (0.8, 1] holds 0.9 (right) and 1.0 (wrong). Left-closed bins would move 0.6 and 0.8 up.
    confidence = np.array([0.6, 0.55, 0.8, 0.9, 1.0])
    scores = Scores(np.array([0, 1, 0, 0, 1]), np.stack([confidence, 1 - confidence], axis=1), bins=5)
    assert scores["ece"][0] == pytest.approx(2 / 5 * 0.075 + 1 / 5 * 0.2 + 2 / 5 * 0.45)


@pytest.mark.parametrize("classes", [2, 5])
def test_ece_matches_torchmetrics(classes):
    labels, probabilities = predictions(classes)
    expected = multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(labels), classes, n_bins=15)
    assert Scores(labels, probabilities)["ece"][0] == pytest.approx(float(expected), abs=1e-6)


@pytest.mark.parametrize("classes", [2, 5])
def test_weighted_metrics_match_scikit_learn(classes):
    labels, probabilities = predictions(classes)
    weights = np.random.default_rng(0).integers(0, 4, size=(3, len(labels))).astype(float)
    scores, predicted = Scores(labels, probabilities, weights), probabilities.argmax(axis=1)
    ranked = (labels, probabilities[:, 1]) if classes == 2 else (np.eye(classes)[labels], probabilities)
    for row, weight in enumerate(weights):
        by_class = {"average": "weighted", "sample_weight": weight}
        expected = {
            "accuracy": sk.accuracy_score(labels, predicted, sample_weight=weight),
            "balanced_accuracy": sk.balanced_accuracy_score(labels, predicted, sample_weight=weight),
            "f1": sk.f1_score(labels, predicted, **by_class),
            "precision": sk.precision_score(labels, predicted, **by_class),
            "recall": sk.recall_score(labels, predicted, **by_class),
            "auc": sk.roc_auc_score(*ranked, sample_weight=weight),
            "auprc": sk.average_precision_score(*ranked, sample_weight=weight),
            "nll": sk.log_loss(labels, probabilities, sample_weight=weight),
            "brier": sk.brier_score_loss(labels, probabilities, sample_weight=weight),
        }
        if classes == 2:
            recalls = sk.recall_score(labels, predicted, average=None, sample_weight=weight)
            expected["specificity"], expected["sensitivity"] = recalls
            expected["npv"], expected["ppv"] = sk.precision_score(labels, predicted, average=None, sample_weight=weight)
        assert set(expected) == set(metric_names(classes)) - {"ece", "calibration_slope", "calibration_intercept"}
        assert {name: scores[name][row] for name in expected} == pytest.approx(expected)


def test_calibration_slope_and_intercept_recover_how_risks_were_distorted():
    random = np.random.default_rng(0)
    log_odds = random.normal(-2, 1.5, size=50_000)
    labels = (random.random(len(log_odds)) < expit(log_odds)).astype(int)

    def scores(stated):
        return Scores(labels, np.stack([expit(-stated), expit(stated)], axis=1))

    assert scores(2 * log_odds)["calibration_slope"][0] == pytest.approx(0.5, abs=0.02)
    assert scores(log_odds + 1)["calibration_intercept"][0] == pytest.approx(-1, abs=0.03)
    assert np.isnan(scores(2.0 * labels - 1)["calibration_slope"][0])


def test_auc_compares_only_predictions_of_one_model():
    positive = np.array([0.1, 0.2, 0.8, 0.9])
    labels, probabilities = np.array([0, 1, 0, 1]), np.stack([1 - positive, positive], axis=1)
    assert Scores(labels, probabilities)["auc"][0] == 0.75
    assert Scores(labels, probabilities, models=np.array([0, 0, 1, 1]))["auc"][0] == 1


def test_auc_of_one_class_is_undefined():
    assert np.isnan(Scores(np.array([1, 1]), np.array([[0.2, 0.8], [0.6, 0.4]]))["auc"][0])
