"""What every network and augmentation promises. Registering one enrols it here."""

from typing import get_args

import numpy as np
import pytest
import torch
from mil.cohorts import SPLITS, assert_same_results, planted_bags, recipe, train, write_bags
from mil.modules import Unstackable, WithDropout
from mil.own_components import Thinning, TopMean
from safetensors.torch import load, save

from histotune.models.mil import NetworkConfig
from histotune.models.mil.augmentations.intra_mixup import IntraMixup
from histotune.models.mil.checks import check_component
from histotune.models.mil.networks.clam import ClamSb
from histotune.models.mil.networks.dsmil import Dsmil
from histotune.models.mil.networks.pooling import MaxPooling, MeanPooling
from histotune.models.mil.networks.transmil import Transmil
from histotune.models.mil.registry import Augmentations, Networks
from histotune.models.task import Split

NETWORKS = [network() for network in get_args(Networks)]
REGISTERED = NETWORKS.copy()
NETWORKS += [Dsmil(query="linear"), Dsmil(instance_weight=1), MeanPooling(width=16, dropout=0.2), MaxPooling(width=0)]
NETWORKS += [WithDropout(), Unstackable(), TopMean()]
AUGMENTATIONS = [augmentation() for augmentation in get_args(Augmentations)] + [Thinning()]

every_network = pytest.mark.parametrize("network", NETWORKS, ids=repr)
every_augmentation = pytest.mark.parametrize("augmentation", AUGMENTATIONS, ids=repr)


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
def test_outputs_have_their_shapes(network):
    check_component(network, features=6, classes=3)


@every_network
def test_order_matters_only_where_positions_are_encoded(network):
    module, bag = fresh_module(network), torch.randn(9, 6)
    shuffled, plain = module(bag[torch.randperm(9)], real(9)).logits, module(bag, real(9)).logits
    assert torch.allclose(shuffled, plain, atol=1e-5) != isinstance(network, Transmil)


@every_network
def test_a_bag_of_one_instance(network):
    logits = fresh_module(network)(torch.randn(1, 6), real(1)).logits
    assert logits.shape == (3,)
    assert logits.isfinite().all()


@every_network
@pytest.mark.parametrize("options", [{}, {"standardise": True, "weight_averaging": 0.5}], ids=["plain", "options"])
def test_saved_weights_give_the_held_out_logits(ragged, network, options):
    config = recipe(network, precision="bfloat16", epochs=1, **options)
    for split, result in zip(SPLITS, train(config, ragged), strict=True):
        weights = load(save(result.weights))
        alone = [config.infer(weights, 3, ragged, np.array([item]), "cpu") for item in split.held_out]
        np.testing.assert_allclose(np.concatenate([one.logits for one in alone]), result.logits, atol=1e-5)
        assert config.infer(weights, 3, ragged, split.held_out, "cpu").embeddings.shape[0] == len(alone)


@pytest.mark.parametrize(
    ("network", "augmentation"),
    [(network, chain) for network in NETWORKS for chain in ([], AUGMENTATIONS[::-1])]
    + [(Dsmil(), chain) for chain in (*([one] for one in AUGMENTATIONS), AUGMENTATIONS)],
    ids=lambda value: "+".join(step.name for step in value) if isinstance(value, list) else repr(value),
)
def test_a_split_ignores_its_stack_and_the_global_generators(ragged, network, augmentation):
    config = recipe(network, augmentation, max_instances=25, learning_rate=1e-3)
    torch.manual_seed(1)
    together = train(config, ragged)
    state = torch.manual_seed(2).get_state()
    apart = train(config, ragged, SPLITS[:1]) + train(config, ragged, SPLITS[:0:-1])[::-1]
    assert_same_results(together, apart)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return write_bags(tmp_path_factory.mktemp("planted"), *planted_bags([6 + n % 9 for n in range(60)]))


def assert_learns(dataset, network, augmentation, precision):
    splits = [Split(number, np.arange(30), np.arange(30, 60)) for number in range(2)]
    rate = 2e-3 if isinstance(network, Transmil) else 2e-2
    config = recipe(network, augmentation, epochs=5, learning_rate=rate, precision=precision)
    for result in train(config, dataset, splits, epoch_size=30):
        assert np.mean(result.logits.argmax(axis=1) == dataset.labels[30:]) >= 0.9


@every_network
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_learns_a_planted_signal(planted, network, precision):
    assert_learns(planted, network, [], precision)


@every_augmentation
def test_the_signal_survives(planted, augmentation):
    assert_learns(planted, MeanPooling(), [augmentation], "bfloat16")


def other_values(component):
    """For each setting, a valid value other than the present one."""
    for key, field in type(component).model_fields.items():
        value = getattr(component, key)
        if options := set(get_args(field.annotation)) - {value}:
            yield key, min(options)
        elif isinstance(value, bool):
            yield key, not value
        elif key != "name":
            yield key, 2 if isinstance(value, int) else 0.7 * value or 0.3


@pytest.mark.parametrize(
    "component",
    [*REGISTERED, Dsmil(instance_weight=1), ClamSb(clustering_weight=0), *AUGMENTATIONS, IntraMixup(beta=0)],
    ids=repr,
)
def test_a_setting_has_an_effect_unless_it_is_declared_ignored(ragged, component):
    def logits(config):
        parts = (config, []) if isinstance(config, NetworkConfig) else (MaxPooling(width=8), [config])
        return train(recipe(*parts, epochs=1), ragged, SPLITS[:1])[0].logits

    original = logits(component)
    unchanged = {
        key
        for key, value in other_values(component)
        if np.array_equal(logits(component.model_copy(update={key: value})), original)
    }
    assert unchanged == set(component.ignored())
