"""The pooling networks' derived gradients against autograd, on one padded batch with soft, weighted labels."""

import pytest
import torch

from histotune.models.calibration import Calibration
from histotune.models.mil.autograd import Autograd
from histotune.models.mil.batches import Batch
from histotune.models.mil.networks.abmil import Abmil, GatedAbmil
from histotune.models.mil.networks.clam import ClamMb, ClamSb
from histotune.models.mil.networks.pooling import MaxPooling, MeanPooling
from histotune.models.mil.objective import Objective
from histotune.models.mil.stack import Stack

NETWORKS = [
    network(**settings)
    for network in (MeanPooling, MaxPooling, Abmil, GatedAbmil, ClamSb, ClamMb)
    for settings in ({"width": 0}, {"width": 128, "dropout": 0}, {"width": 128, "dropout": 0.3})
] + [ClamMb(subtyping=False), ClamSb(clustering_weight=0), ClamMb(attention_width=1)]
OBJECTIVES = [
    Objective("binary_cross_entropy", Calibration()),
    Objective("cross_entropy", Calibration(label_smoothing=0.1, entropy_penalty=0.2)),
]
FEATURES, CLASSES = 128, 3


def gradients(network, objective, lengths, dtype, derived):
    torch.manual_seed(0)
    stack = Stack([network.build(FEATURES, CLASSES) for _ in lengths], torch.device("cpu"))
    mask = torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)
    # Values that bfloat16 holds exactly, with repeats, as padding and MixUp make them.
    bags = torch.randn(*mask.shape, FEATURES).bfloat16().to(dtype)
    bags[:, 1::7] = bags[:, :1]
    bags = torch.where(mask.unsqueeze(2), bags, bags[:, :1])
    batch = Batch(bags, mask, torch.rand(len(lengths), CLASSES) ** 3, torch.randint(2**32, (len(lengths),)))
    gradient = network.derived_gradient(stack, objective, dtype) if derived else Autograd(stack, objective, dtype)
    with torch.no_grad():
        loss = gradient(batch, True)
    return stack.gradients | {"loss": loss}


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
@pytest.mark.parametrize(
    ("lengths", "objective"), [([1, 5, 30], OBJECTIVES[0]), ([3], OBJECTIVES[1]), ([1100, 700], OBJECTIVES[1])]
)
def test_equal_in_float32(network, lengths, objective):
    derived, expected = (gradients(network, objective, lengths, torch.float32, flag) for flag in (True, False))
    torch.testing.assert_close(derived, expected, atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
@pytest.mark.parametrize("lengths", [[1, 5, 30], [1100, 700]])
def test_close_in_bfloat16(network, lengths):
    derived = gradients(network, OBJECTIVES[0], lengths, torch.bfloat16, True)
    expected = gradients(network, OBJECTIVES[0], lengths, torch.float32, False)
    # Rounding can change which instance is highest, and which units are above 0.
    tolerance = 0.3 if isinstance(network, MaxPooling | ClamSb | ClamMb) else 0.08
    for name, exact in expected.items():
        assert (derived[name] - exact).norm() <= tolerance * exact.norm(), name
