"""What every network and augmentation promises. Registering one enrols it here."""

from typing import get_args

import numpy as np
import pytest
import torch
from mil.cohorts import SPLITS, assert_same_results, planted_bags, recipe, train, write_bags
from mil.modules import Unstackable, WithDropout
from safetensors.torch import load, save

from histotune.models.mil.networks.dsmil import Dsmil
from histotune.models.mil.registry import Augmentations, Networks
from histotune.models.task import Split

NETWORKS = [network() for network in get_args(Networks) or [Networks]]
NETWORKS += [Dsmil(query="linear"), Dsmil(instance_weight=1), WithDropout(), Unstackable()]
AUGMENTATIONS = [augmentation() for augmentation in get_args(Augmentations)]

every_network = pytest.mark.parametrize("network", NETWORKS, ids=repr)


def fresh_module(network):
    torch.manual_seed(0)
    return network.build(features=6, classes=3).eval()


def real(count):
    return torch.ones(count, dtype=torch.bool)


@pytest.mark.parametrize("network", [network for network in NETWORKS if network.stackable], ids=repr)
def test_padding_changes_nothing(network):
    module, bag = fresh_module(network), torch.randn(9, 6)
    plain = module(bag, real(9))
    padded = module(torch.cat([bag, 50 * torch.randn(4, 6)]), torch.arange(13) < 9)
    torch.testing.assert_close((padded.logits, padded.embedding), (plain.logits, plain.embedding))
    if plain.attention is not None:
        torch.testing.assert_close(padded.attention, torch.nn.functional.pad(plain.attention, (0, 4)))


@every_network
def test_order_changes_nothing(network):
    module, bag = fresh_module(network), torch.randn(9, 6)
    torch.testing.assert_close(module(bag[torch.randperm(9)], real(9)).logits, module(bag, real(9)).logits)


@every_network
def test_a_bag_of_one_instance(network):
    logits = fresh_module(network)(torch.randn(1, 6), real(1)).logits
    assert logits.shape == (3,)
    assert logits.isfinite().all()


@every_network
@pytest.mark.parametrize("standardise", [False, True])
def test_saved_weights_give_the_held_out_logits(ragged, network, standardise):
    config = recipe(network, standardise=standardise, precision="bfloat16", epochs=1)
    for split, result in zip(SPLITS, train(config, ragged), strict=True):
        weights = load(save(result.weights))
        alone = [config.infer(weights, 3, ragged, np.array([item]), "cpu") for item in split.held_out]
        np.testing.assert_allclose(np.concatenate([one.logits for one in alone]), result.logits, atol=1e-5)
        assert config.infer(weights, 3, ragged, split.held_out, "cpu").embeddings.shape[0] == len(alone)


@every_network
@pytest.mark.parametrize("augmentation", [*([one] for one in AUGMENTATIONS), AUGMENTATIONS[::-1]], ids=repr)
def test_a_split_ignores_its_stack_and_the_global_generators(ragged, network, augmentation):
    config = recipe(network, augmentation, max_instances=25, learning_rate=1e-3)
    torch.manual_seed(1)
    together = train(config, ragged)
    state = torch.manual_seed(2).get_state()
    apart = train(config, ragged, SPLITS[:1]) + train(config, ragged, SPLITS[:0:-1])[::-1]
    assert_same_results(together, apart)
    assert torch.equal(torch.get_rng_state(), state)


@every_network
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_learns_a_planted_signal(tmp_path, network, precision):
    dataset = write_bags(tmp_path, *planted_bags([6 + n % 9 for n in range(60)]))
    splits = [Split(number, np.arange(30), np.arange(30, 60)) for number in range(2)]
    config = recipe(network, epochs=5, learning_rate=2e-2, precision=precision)
    for result in train(config, dataset, splits, epoch_size=30):
        assert np.mean(result.logits.argmax(axis=1) == dataset.labels[30:]) >= 0.9
