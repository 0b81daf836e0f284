from math import exp, log, sqrt

import pytest
import torch

from histotune.models.losses import dca, mmce, pairwise_kl
from histotune.models.multiscale.network import MultiscaleModel
from histotune.models.multiscale.objective import BatchCalibration, loss_terms

# Both items are of class 0: the first is right at confidence 0.8, the second wrong at 0.6.
LOGITS = torch.tensor([[0.8, 0.2], [0.4, 0.6]]).log()
TARGETS = torch.tensor([[1.0, 0.0], [1.0, 0.0]])
NLL = -(log(0.8) + log(0.4)) / 2
SMOOTHED = -(0.9 * log(0.8) + 0.1 * log(0.2) + 0.9 * log(0.4) + 0.1 * log(0.6)) / 2
ENTROPY = -sum(p * log(p) for p in (0.8, 0.2, 0.4, 0.6)) / 2
MMCE = sqrt((0.2**2 + 0.6**2 - 2 * 0.2 * 0.6 * exp(-0.2 / 0.4)) / 4)
# KL(a || b) + KL(b || a) for a = (0.8, 0.2) and b = (0.4, 0.6).
BOTH_WAYS = 0.8 * log(2) + 0.2 * log(1 / 3) + 0.4 * log(1 / 2) + 0.6 * log(3)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, NLL),
        ({"label_smoothing": 0.2}, SMOOTHED),
        ({"entropy_penalty": 0.5}, NLL - 0.5 * ENTROPY),
        ({"mmce": 2}, NLL + 2 * MMCE),
        ({"dca": 3}, NLL + 3 * 0.2),
        ({"label_smoothing": 0.2, "dca": 1, "mmce": 1}, SMOOTHED + 0.2 + MMCE),
    ],
)
def test_calibration_losses_match_hand_computed_values(settings, expected):
    terms = loss_terms(MultiscaleModel(), BatchCalibration(**settings), LOGITS, None, TARGETS)
    assert terms["training_loss"].item() == pytest.approx(expected, abs=1e-6)


def test_pairwise_kl_is_the_mean_over_ordered_pairs():
    assert pairwise_kl(LOGITS[:, None]).item() == pytest.approx(BOTH_WAYS / 2)
    assert pairwise_kl(LOGITS[[0, 1, 0], None]).item() == pytest.approx(2 * BOTH_WAYS / 6)


def test_auxiliary_terms_are_weighted():
    model = MultiscaleModel(crops=1, consistency_weight=2, auxiliary_weight=3)
    terms = loss_terms(model, BatchCalibration(), LOGITS[:1], LOGITS[:, None], TARGETS[:1])
    assert terms["training_loss"].item() == pytest.approx(-log(0.8) + 2 * BOTH_WAYS / 2 + 3 * NLL)
    assert terms["auxiliary_entropy"].item() == pytest.approx(ENTROPY)


def test_a_soft_target_makes_a_prediction_partly_right():
    assert dca(LOGITS[:1], torch.tensor([[0.7, 0.3]])).item() == pytest.approx(0.1, abs=1e-6)


def test_mmce_has_a_finite_gradient_when_every_prediction_is_sure_and_right():
    logits = (200 * TARGETS).requires_grad_()
    assert torch.autograd.grad(mmce(logits, TARGETS), logits)[0].isfinite().all()
