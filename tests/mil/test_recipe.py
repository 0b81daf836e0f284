"""The recipe's settings, its outputs and its limits."""

import numpy as np
import pytest
import torch
from mil.cohorts import RAGGED_LENGTHS, SPLITS, assert_same_results, planted_bags, recipe, train, write_bags
from mil.modules import AutogradDsmil, Unstackable, WithDropout
from pydantic import ValidationError
from scipy.special import softmax

from histotune.models.mil import store
from histotune.models.mil.augmentations.feature_dropout import FeatureDropout
from histotune.models.mil.augmentations.inter_mixup import InterMixup
from histotune.models.mil.augmentations.noise import Noise
from histotune.models.mil.augmentations.psemix import Psemix
from histotune.models.mil.dropout import key_dropout
from histotune.models.mil.networks.dsmil import Dsmil
from histotune.models.mil.networks.pooling import MeanPooling
from histotune.models.mil.recipe import MilRecipe
from histotune.models.mil.stack import Stack
from histotune.models.mil.trainer import MilTrainer
from histotune.models.task import Diverged, Split

USES_OTHER_BAGS = [Noise(), InterMixup(pairs="any_class"), Psemix(), FeatureDropout()]


def test_short_forms_parse_and_round_trip():
    parsed = MilRecipe.model_validate({"model": {"query": "linear"}, "augmentation": {"name": "noise"}})
    assert (parsed.model, parsed.augmentation) == (Dsmil(query="linear"), (Noise(),))
    assert MilRecipe.model_validate_json(parsed.model_dump_json()) == parsed


@pytest.mark.parametrize(
    "settings",
    [
        {"model": {"name": "dsml"}},
        {"augmentation": {"name": "intra_mixup", "beta": 1.5}},
        {"training": {"epochs": 0}},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        MilRecipe.model_validate(settings)


def test_the_seed_and_the_split_number_each_change_the_result(ragged):
    renumbered = Split(9, SPLITS[0].train, SPLITS[0].held_out)
    first, second = train(recipe(Dsmil()), ragged, [SPLITS[0], renumbered])
    (reseeded,) = train(recipe(Dsmil()), ragged, SPLITS[:1], seed=1)
    assert min(np.abs(first.logits - other.logits).max() for other in (second, reseeded)) > 0.01


def test_held_out_items_do_not_reach_the_weights(ragged, tmp_path):
    bags, labels = planted_bags(RAGGED_LENGTHS, classes=3)
    bags[12:], labels[12:] = [100 * bag[:2] for bag in bags[12:]], 0
    config = recipe(Dsmil(), USES_OTHER_BAGS, standardise=True, class_weighting="balanced")
    (original,), (changed,) = (train(config, d, SPLITS[:1]) for d in (ragged, write_bags(tmp_path, bags, labels)))
    torch.testing.assert_close(original.weights, changed.weights, atol=0, rtol=0)


@pytest.mark.parametrize("loss", ["binary_cross_entropy", "cross_entropy"])
def test_probabilities_match_frequencies(tmp_path, loss):
    dataset = write_bags(tmp_path, [np.ones((2, 4), np.float32)] * 8, [0, 0, 0, 1] * 2)
    config = recipe(Dsmil(query="linear"), loss=loss, epochs=60, weight_decay=0, learning_rate=5e-3)
    (result,) = train(config, dataset, [Split(0, np.arange(8), np.arange(1))], epoch_size=8)
    # Adam's short memory of the gradient's size favours the common class a little. Doubled odds give 0.9.
    assert softmax(result.logits[0])[0] == pytest.approx(0.75, abs=0.05)


def attention(config, result, bag):
    return config.predictor(result.weights, bag.shape[1], 3, "cpu").attention(torch.tensor(bag))


def test_attention_and_its_entropy(ragged):
    config, split = recipe(Dsmil(query="linear"), standardise=True), SPLITS[0]
    (result,) = train(config, ragged, [split])
    maps = [attention(config, result, ragged.array(item)).numpy() for item in split.held_out]
    assert [rows.shape for rows in maps] == [(3, RAGGED_LENGTHS[item]) for item in split.held_out]
    np.testing.assert_allclose([rows.sum(axis=1) for rows in maps], 1, atol=1e-5)
    entropies = [-(a * np.log(a)).sum(axis=1).mean() / np.log(a.shape[1]) for a in maps if a.shape[1] > 1]
    assert result.diagnostics["attention_entropy"] == pytest.approx(np.mean(entropies), abs=1e-5)


def test_no_attention_is_reported_where_there_is_none(ragged):
    config = recipe(Dsmil(instance_weight=1))
    result = train(config, ragged)[0]
    assert list(result.diagnostics) == ["train_loss"]
    assert attention(config, result, ragged.array(3)) is None


def test_a_split_may_hold_nothing_out(ragged):
    (result,) = train(recipe(Dsmil()), ragged, [Split(0, np.arange(12), np.arange(0))])
    assert result.logits.shape == (0, 3)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_divergence_is_raised(ragged, precision):
    with pytest.raises(Diverged, match="learning_rate"):
        train(recipe(Dsmil(query="linear"), learning_rate=1e30, precision=precision), ragged)


def test_float16_bags_of_1_and_200000_instances(tmp_path):
    bags, labels = planted_bags([200_000, 1, 5])
    dataset = write_bags(tmp_path, [bag.astype(np.float16) for bag in bags], labels)
    split = Split(0, np.arange(2), np.arange(3))
    (result,) = train(recipe(Dsmil(), [Noise()], epochs=1, precision="auto"), dataset, [split], epoch_size=2)
    assert (result.logits.shape, result.logits.dtype) == ((3, 2), np.float32)


def test_standardising_undoes_shift_and_scale_and_survives_a_constant(tmp_path_factory):
    bags, labels = planted_bags(RAGGED_LENGTHS)
    for bag in bags:
        bag[:, 5] = 0.3
    config = recipe(Dsmil(), standardise=True, precision="bfloat16", learning_rate=2e-4)
    plain, moved = (
        train(config, write_bags(tmp_path_factory.mktemp("bags"), version, labels))
        for version in (bags, [2 * bag + 1000 for bag in bags])
    )
    assert_same_results(plain, moved, tolerance=0.01)


@pytest.mark.parametrize("query", ["mlp", "linear"])
@pytest.mark.parametrize("network", [Dsmil, AutogradDsmil])
def test_bfloat16_stays_near_float32_on_large_bags(tmp_path, network, query):
    dataset = write_bags(tmp_path, *planted_bags([600, 520, 700, 30], features=128))
    splits = [Split(number, np.arange(3), np.arange(4)) for number in range(2)]
    exact, rounded = (
        train(
            recipe(network(query=query), precision=precision, learning_rate=1e-3),
            dataset,
            splits,
            epoch_size=3,
        )
        for precision in ("float32", "bfloat16")
    )
    assert_same_results(exact, rounded, tolerance=0.05)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_streaming_gives_the_resident_result(ragged, monkeypatch, precision):
    config = recipe(Dsmil(), USES_OTHER_BAGS, precision=precision)
    resident = train(config, ragged)
    monkeypatch.setattr(store, "_stores", {})
    monkeypatch.setattr(store, "MAX_RESIDENT_CPU_BYTES", 0)
    assert_same_results(train(config, ragged), resident, tolerance=0)
    assert [kept.resident_bytes for kept in store._stores.values()] == [0]


def test_out_of_memory_shrinks_the_stack_then_streams_then_fails(ragged, monkeypatch):
    config, sizes, real_train = recipe(Dsmil()), [], MilTrainer.train
    monkeypatch.setattr(store, "_stores", {})
    expected = train(config, ragged)

    def train_with_room_for(limit):
        def cramped(trainer, splits):
            sizes.append(len(splits))
            if len(splits) > limit or any(kept.resident_bytes for kept in store._stores.values()):
                raise torch.OutOfMemoryError
            return real_train(trainer, splits)

        monkeypatch.setattr(MilTrainer, "train", cramped)
        return train(config, ragged)

    assert_same_results(train_with_room_for(1), expected)
    assert sizes == [3, 1, 1, 1, 1]
    with pytest.raises(torch.OutOfMemoryError):
        train_with_room_for(0)


@pytest.mark.parametrize("change", [{"rate": 0}, {"pull": 0}])
def test_dropout_and_the_auxiliary_loss_take_effect(ragged, change):
    first, second = (train(recipe(network), ragged)[0] for network in (WithDropout(), WithDropout(**change)))
    assert np.abs(first.logits - second.logits).max() > 0.01


def test_dropout_masks_are_independent_and_have_the_right_rate():
    module = torch.nn.Sequential(torch.nn.Dropout(0.3))
    masks = key_dropout(module)
    draws = []
    for key in np.random.default_rng(0).integers(2**32, size=2):
        masks.start(torch.tensor(key))
        draws += [module(torch.ones(200, 200)) for _ in range(2)]
    values = torch.stack(draws)
    assert (values == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert values.mean().item() == pytest.approx(1, abs=0.01)
    for other in [*(values.roll(1, axis) for axis in range(3)), values.roll(2, 0), values.mT]:
        assert abs(((values - 1) * (other - 1)).mean()) < 0.01


def test_an_unstacked_module_keeps_its_buffers(ragged):
    assert [result.weights["network.steps"] for result in train(recipe(Unstackable()), ragged)] == [24] * 3


def test_weight_averaging_gives_the_mean_of_the_last_steps(ragged, monkeypatch):
    visited, real_step = [], Stack.step

    def step(stack, *settings):
        real_step(stack, *settings)
        visited.append(stack.trained["head.weight"].clone())

    monkeypatch.setattr(Stack, "step", step)
    results = train(recipe(MeanPooling(), weight_averaging=0.75), ragged)
    final = torch.stack([result.weights["network.head.weight"] for result in results])
    assert len(visited) == 24
    torch.testing.assert_close(final, torch.stack(visited[6:]).mean(dim=0))


@pytest.mark.parametrize("standardise", [False, True])
def test_mean_pooling_learns_the_same_from_kept_means_as_from_the_bags(ragged, standardise):
    kept, read, capped = (
        train(recipe(MeanPooling(), standardise=standardise, max_instances=cap), ragged) for cap in (None, 1000, 1)
    )
    assert_same_results(kept, read, tolerance=1e-5)
    augmented = train(recipe(MeanPooling(), [Noise(sigma=3)], standardise=standardise), ragged)
    assert min(np.abs(kept[0].logits - other[0].logits).max() for other in (capped, augmented)) > 1e-3
