"""The networks against their papers' equations."""

import pytest
import torch
from torch.nn import functional

from histotune.models.mil.networks.abmil import Abmil, GatedAbmil
from histotune.models.mil.networks.clam import ClamMb, ClamSb
from histotune.models.mil.networks.nystrom import nystrom_attention
from histotune.models.mil.networks.pooling import MaxPooling, MeanPooling
from histotune.models.mil.networks.transmil import Transmil


def built(network, instances=20):
    torch.manual_seed(0)
    return network.build(features=6, classes=3), torch.randn(instances, 6), torch.ones(instances, dtype=torch.bool)


@pytest.mark.parametrize(("network", "reduce"), [(MeanPooling, torch.mean), (MaxPooling, torch.amax)])
def test_plain_pooling(network, reduce):
    module, bag, mask = built(network(width=5))
    torch.testing.assert_close(module(bag, mask).logits, module.head(reduce(module.embed[0](bag).relu(), 0)))


@pytest.mark.parametrize("network", [Abmil, GatedAbmil, ClamSb, ClamMb])
def test_attention_pooling(network):
    module, bag, mask = built(network(attention_width=4, dropout=0))
    hidden = module.embed[0](bag).relu()
    units = module.attend(hidden)
    gates = 1 if network is Abmil else units[:, 4:].sigmoid()
    attention = module.score(units[:, :4].tanh() * gates).softmax(dim=0).T
    logits = module.head(attention @ hidden)
    output = module(bag, mask)
    torch.testing.assert_close(output.attention, attention)
    torch.testing.assert_close(output.logits, logits.diagonal() if network is ClamMb else logits[0])


def smooth_svm(scores, label):
    """Berrada et al.'s loss at a margin and a temperature of 1, with the negative class's score at 0."""
    both = torch.stack([torch.zeros_like(scores), scores], dim=1)
    return ((both + (torch.arange(2) != label)).logsumexp(dim=1) - both[:, label]).mean()


@pytest.mark.parametrize("network", [ClamSb, ClamMb])
@pytest.mark.parametrize(("subtyping", "instances", "count"), [(True, 20, 4), (False, 20, 4), (True, 5, 2)])
def test_the_clustering_loss(network, subtyping, instances, count):
    config = network(dropout=0, clustered_instances=4, clustering_weight=0.5, subtyping=subtyping)
    module, bag, mask = built(config, instances)
    output = module(bag, mask)
    scores = module.clustering.classify(module.embed(bag)).T
    ranked = scores.gather(1, output.attention.expand(3, -1).argsort(descending=True))
    for label in range(3):
        losses = [(smooth_svm(ranked[label, :count], 1) + smooth_svm(ranked[label, -count:], 0)) / 2]
        losses += [smooth_svm(ranked[other, :count], 0) for other in range(3) if subtyping and other != label]
        torch.testing.assert_close(output.auxiliary_loss[label], 0.5 * torch.stack(losses).mean())


def test_nystrom_attention_recovers_exact_attention_of_its_rank():
    torch.manual_seed(0)
    runs = (3 * torch.eye(8) + 0.3 * torch.randn(2, 2, 8, 8)).repeat_interleave(10, dim=2)
    values = torch.randn(2, 80, 8)
    exact = functional.scaled_dot_product_attention(*runs, values)
    torch.testing.assert_close(nystrom_attention(*runs, values, landmarks=8), exact, atol=1e-4, rtol=0)
    assert (nystrom_attention(*runs, values, landmarks=4) - exact).abs().max() > 0.05


def test_transmil_approximates_long_bags_alike_in_both_precisions():
    module, bag, mask = built(Transmil(width=16, landmarks=8, dropout=0), instances=150)
    approximate = module(bag, mask).embedding
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(module(bag, mask).embedding.float(), approximate, atol=0.05, rtol=0)
    module.landmarks = 150
    assert 0 < (module(bag, mask).embedding - approximate).abs().max() < 0.2


def test_transmil_is_two_full_attention_layers_around_three_convolutions():
    module, bag, mask = built(Transmil(width=10, heads=4, dropout=0), instances=13)

    def layer(heads, tokens):
        return tokens + heads.join(functional.scaled_dot_product_attention(*heads.split(tokens)))

    tokens = layer(module.first, torch.cat([module.class_token, module.embed(torch.cat([bag, bag[:3]]))]))
    grid = tokens[1:].T.reshape(10, 4, 4)
    kernels = zip(module.position.kernels, module.position.biases, strict=True)
    grid = grid + sum(functional.conv2d(grid, *kernel, padding="same", groups=10) for kernel in kernels)
    tokens = layer(module.second, torch.cat([tokens[:1], grid.flatten(1).T]))
    torch.testing.assert_close(module(bag, mask).logits, module.head(module.norm(tokens[0])))
