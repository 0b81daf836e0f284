"""The bags that reach the network, against the definitions in their papers."""

import numpy as np
import pytest
import torch
from mil.cohorts import write_bags
from mil.own_components import Thinning
from scipy import stats

from histotune.models.mil.batches import Batches
from histotune.models.mil.extension import recipe_with
from histotune.models.mil.part import TrainingPart
from histotune.models.mil.plan import FormulaInputs
from histotune.models.mil.store import open_store
from histotune.models.task import Split


def draw(dataset, augmentation, steps, train=None, **training):
    """The (bag, target) pairs of `steps` training steps."""
    recipe = recipe_with([Thinning]).model_validate({"augmentation": augmentation, "training": training})
    store = open_store(dataset, torch.float32, torch.device("cpu"))
    split = Split(0, np.arange(train or len(dataset)), np.arange(0))
    store.load(split.train)
    source = FormulaInputs(store, [TrainingPart(store, split, seed=0)])
    batches = Batches(source, recipe.augmentation, recipe.training, torch.float32, round_lengths=True)
    return [(b.bags[b.mask].numpy(), b.targets[0].numpy()) for b in batches.epoch(np.arange(steps))]


def assert_follows(values, distribution):
    assert stats.kstest(np.ravel(values), distribution.cdf).pvalue > 1e-3


def assert_equally_frequent(values, categories):
    counts = np.bincount(np.ravel(values).astype(int), minlength=categories)
    assert len(counts) == categories
    assert stats.chisquare(counts).pvalue > 1e-3


def numbered(folder, length):
    """One bag whose instances hold their own position."""
    return write_bags(folder, [np.arange(length, dtype=np.float32)[:, None], np.zeros((1, 1), np.float32)], [0, 1])


@pytest.mark.parametrize(
    ("length", "augmentation", "training", "kept"),
    [
        (40, {"name": "sampling", "q": 0.25}, {}, 10),
        (40, {"name": "sampling", "q": 0.001}, {}, 1),
        (40, [{"name": "sampling", "q": 0.5}] * 2, {}, 10),
        (40, [], {"max_instances": 7}, 7),
        (2000, [], {"max_instances": 50}, 50),
    ],
)
def test_sampling_keeps_a_uniform_subset(tmp_path, length, augmentation, training, kept):
    bags = [bag for bag, _ in draw(numbered(tmp_path, length), augmentation, 500, train=1, **training)]
    assert {(len(bag), len(np.unique(bag))) for bag in bags} == {(kept, kept)}
    assert_equally_frequent(bags, length)


def test_selective_sampling_draws_its_share_between_q_and_1(tmp_path):
    drawn = draw(numbered(tmp_path, 1000), {"name": "selective_sampling", "q": 0.4}, 500, train=1)
    assert all(len(np.unique(bag)) == len(bag) for bag, _ in drawn)
    assert_follows([len(bag) / 1000 for bag, _ in drawn], stats.uniform(0.4, 0.6))


def test_noise_is_independent_and_scaled_by_the_training_deviation(tmp_path):
    bag = (np.random.default_rng(0).standard_normal((50, 3)) * [0.1, 1, 30]).astype(np.float32)
    dataset = write_bags(tmp_path, [bag, 1000 * bag], [0, 1])
    drawn = draw(dataset, {"name": "noise", "sigma": 0.3}, 200, train=1)
    noise = (np.array([noisy for noisy, _ in drawn]) - bag) / (0.3 * bag.std(axis=0))
    assert_follows(noise, stats.norm())
    for axis in range(3):
        assert abs(np.mean(noise * np.roll(noise, 1, axis))) < 0.03


@pytest.mark.parametrize("concentration", [1, 3])
def test_linear_intra_mixup_joins_two_random_instances(tmp_path, concentration):
    dataset = write_bags(tmp_path, [np.eye(8, dtype=np.float32)] * 2, [0, 1])
    mixup = {"name": "intra_mixup", "alpha": "linear", "beta": 1, "concentration": concentration}
    bags = np.array([bag for bag, _ in draw(dataset, mixup, 500)])
    np.testing.assert_allclose(bags.sum(axis=2), np.ones((500, 8)), atol=1e-6)
    parents = np.count_nonzero(bags, axis=2)
    assert parents.max() == 2
    assert np.mean(parents == 1) == pytest.approx(1 / 8, abs=0.02)
    assert_equally_frequent(np.ravel_multi_index(np.nonzero(bags)[1:], (8, 8)), 64)
    weights = bags[parents == 2][bags[parents == 2] > 0][::2]
    assert_follows(weights, stats.beta(concentration, concentration))
    assert len(np.unique(weights)) > 0.99 * len(weights)


@pytest.mark.parametrize("concentration", [1, 3])
def test_multilinear_intra_mixup_weights_each_feature_by_itself(tmp_path, concentration):
    zeros_and_ones = np.repeat(np.float32([[0], [1]]), 16, axis=1)
    mixup = {"name": "intra_mixup", "alpha": "multilinear", "beta": 1, "concentration": concentration}
    rows = np.concatenate([bag for bag, _ in draw(write_bags(tmp_path, [zeros_and_ones] * 2, [0, 1]), mixup, 1000)])
    weights = rows[rows.std(axis=1) > 0]
    assert len(weights) / len(rows) == pytest.approx(0.5, abs=0.04)
    assert_follows(weights, stats.beta(concentration, concentration))
    assert np.abs(np.corrcoef(weights.T) - np.eye(16)).max() < 0.13
    assert len(np.unique(weights, axis=0)) > 0.99 * len(weights)


@pytest.mark.parametrize("beta", [0, 0.3, 1])
def test_beta_is_the_chance_that_a_whole_bag_is_mixed(tmp_path, beta):
    drawn = draw(numbered(tmp_path, 20), {"name": "intra_mixup", "beta": beta}, 1000, train=1)
    mixed = [not np.array_equal(bag[:, 0], np.arange(20)) for bag, _ in drawn]
    assert np.mean(mixed) == pytest.approx(beta, abs=0.05)


@pytest.mark.parametrize("pairs", ["same_class", "any_class"])
def test_inter_mixup_joins_two_bags_with_one_weight(tmp_path, pairs):
    lengths, labels = [3, 5, 8, 13], np.array([0, 1, 1, 0])
    instances = np.split(np.eye(29, dtype=np.float32), np.cumsum(lengths)[:-1])
    owner = np.repeat(np.eye(4), lengths, axis=0)
    partners, weights = [], []
    for bag, target in draw(write_bags(tmp_path, instances, labels), {"name": "inter_mixup", "pairs": pairs}, 1200):
        first, shares = lengths.index(len(bag)), bag @ owner
        np.testing.assert_allclose(shares, np.broadcast_to(shares[0], shares.shape), atol=1e-6)
        np.testing.assert_allclose(target, shares[0] @ np.eye(2)[labels], atol=1e-6)
        (partner,) = set(np.flatnonzero(shares[0])) - {first} or {first}
        partners.append((first, partner))
        if partner != first:
            weights.append(shares[0, first])
            uses = np.count_nonzero(bag[:, owner[:, partner] == 1], axis=0)
            assert uses.max() - uses.min() <= 1
    allowed = [(a, b) for a in range(4) for b in range(4) if pairs == "any_class" or labels[a] == labels[b]]
    assert_equally_frequent([allowed.index(pair) for pair in partners], len(allowed))
    assert_follows(weights, stats.uniform())


def test_inter_mixup_shuffles_the_partner(tmp_path):
    dataset = write_bags(tmp_path, [np.eye(5, dtype=np.float32), np.zeros((6, 5), np.float32)], [0, 1])
    drawn = draw(dataset, {"name": "inter_mixup", "pairs": "any_class"}, 1200)
    onto_zeros = [bag for bag, target in drawn if len(bag) == 6 and target[0] > 0]
    assert_equally_frequent([bag[0].argmax() for bag in onto_zeros], 5)


def test_feature_dropout_drops_to_the_training_mean_and_keeps_the_expectation(tmp_path):
    bag = 100 + np.random.default_rng(0).standard_normal((50, 3), dtype=np.float32)
    drawn = draw(write_bags(tmp_path, [bag, 0 * bag], [0, 1]), {"name": "feature_dropout", "rate": 0.2}, 200, train=1)
    centred, original = np.array([thinned for thinned, _ in drawn]) - bag.mean(axis=0), bag - bag.mean(axis=0)
    dropped = np.abs(centred) < 1e-4
    np.testing.assert_allclose(centred, ~dropped * original / 0.8, atol=1e-4)
    assert dropped.mean() == pytest.approx(0.2, abs=0.01)
    for axis in range(3):
        assert np.mean(dropped & np.roll(dropped, 1, axis)) == pytest.approx(0.2**2, abs=0.01)


def two_phenotype_bags(folder, lengths):
    """Bags whose instances hold their phenotype in two features, then (scaled down) their bag and their position."""
    bags = [
        np.float32([[n % 2, 2 - 2 * (n % 2), bag / 1024, n / 1024] for n in range(length)])
        for bag, length in enumerate(lengths)
    ]
    return write_bags(folder, bags, range(len(bags)))


@pytest.mark.parametrize("before", [[], [{"name": "noise", "sigma": 0}]])
def test_psemix_swaps_whole_pseudo_bags_and_mixes_the_labels_alike(tmp_path, before):
    psemix = {"name": "psemix", "pseudo_bags": 4, "phenotypes": 2, "mix_chance": 1}
    kept, positions = [], []
    for bag, target in draw(two_phenotype_bags(tmp_path, [16, 40]), [*before, psemix], 800):
        members = [bag[bag[:, 2] * 1024 == number] for number in range(2)]
        np.testing.assert_allclose(target, [len(members[0]) / 16, len(members[1]) / 40], atol=1e-6)
        assert all(2 * own[:, 0].sum() == len(own) for own in members)
        if 0 < target[0] < 1:
            assert len(np.unique(bag, axis=0)) == len(bag)
            kept.append(4 * target[0] - 1)
            positions += list(members[1][:, 3] * 1024)
    assert len(kept) / 800 == pytest.approx(1 / 2 * 3 / 5, abs=0.05)
    assert_equally_frequent(kept, 3)
    assert_equally_frequent(positions, 40)


def test_psemix_without_mixing_only_drops_pseudo_bags(tmp_path):
    psemix = {"name": "psemix", "pseudo_bags": 4, "mix_chance": 0}
    drawn = draw(two_phenotype_bags(tmp_path, [16, 40]), psemix, 400)
    seen = {(*np.unique(bag[:, 2] * 1024), target[1], len(bag)) for bag, target in drawn}
    assert seen == {(number, number, size * kept) for number, size in enumerate([4, 10]) for kept in (1, 2, 3, 4)}


def test_a_module_acts_at_its_place_in_the_list_and_afresh_on_each_bag(tmp_path):
    dataset = numbered(tmp_path, 200)
    thinning, sampling = {"name": "thinning", "keep": 0.5, "shift": 0}, {"name": "sampling", "q": 0.1}
    first, last = (
        [bag[:, 0] for bag, _ in draw(dataset, chain, 300, train=1)]
        for chain in ([thinning, sampling], [sampling, thinning])
    )
    assert np.std([len(bag) for bag in first]) < 1 < 2 < np.std([len(bag) for bag in last])
    assert len({bag.tobytes() for bag, _ in draw(dataset, thinning, 20, train=1)}) == 20
    assert_equally_frequent(np.concatenate(last), 200)
