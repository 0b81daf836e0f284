"""The stacked trainer against a per-bag loop that shares only the starting weights and the order of bags."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from mil.cohorts import RAGGED_LENGTHS, SPLITS, planted_bags, recipe, train, write_bags
from mil.modules import AutogradDsmil
from torch.nn import functional

from histotune.models.mil.networks.dsmil import Dsmil
from histotune.models.mil.plan import Augmentation
from histotune.models.task import Split


def record_visits(dataset):
    """An augmentation that changes nothing, and the items that it sees by training part."""
    visits = defaultdict(list)
    ends = np.cumsum(dataset.shapes[:, 0])

    class Spy(Augmentation):
        def apply(self, bags, part):
            visits[tuple(part.items)] += np.searchsorted(ends, bags.rows.inputs[0][bags.starts], "right").tolist()
            return bags

    return Spy(), visits


def dsmil_streams(weights, bag, model):
    def affine(name, values):
        return values @ weights[f"network.{name}.weight"].T + weights[f"network.{name}.bias"]

    def query(values):
        values = affine("query.0", values)
        return affine("query.2", values.relu()).tanh() if model.query == "mlp" else values

    scores = affine("instance", bag)
    if model.instance_weight == 1:
        return scores.amax(0), torch.zeros(scores.shape[1])
    attention = torch.softmax(query(bag) @ query(bag[scores.argmax(0)]).T / np.sqrt(128), dim=0)
    return scores.amax(0), affine("head", (attention.T @ bag).flatten())


def probabilities(streams, config):
    share = config.model.instance_weight
    logits = share * streams[0] + (1 - share) * streams[1]
    unnormalised = logits.exp() if config.training.loss == "cross_entropy" else logits.sigmoid()
    return unnormalised / unnormalised.sum()


def bag_loss(streams, label, config):
    classes, smoothing = len(streams[0]), config.calibration.label_smoothing
    target = (1 - smoothing) * torch.eye(classes)[label] + smoothing / classes
    softmax = config.training.loss == "cross_entropy"
    misfit = functional.cross_entropy if softmax else functional.binary_cross_entropy_with_logits
    share = config.model.instance_weight
    entropy = torch.distributions.Categorical(probabilities(streams, config)).entropy()
    fit = share * misfit(streams[0], target) + (1 - share) * misfit(streams[1], target)
    return fit - config.calibration.entropy_penalty * entropy


def per_bag_loop(config, dataset, split, start, order):
    """Final weights, held-out probabilities and the last epoch's mean loss."""
    training = config.training
    bags = [torch.tensor(dataset.array(item)) for item in range(len(dataset))]
    if training.standardise:
        deviation, mean = torch.std_mean(torch.cat([bags[item] for item in split.train]), 0, correction=0)
        bags = [(bag - mean) / deviation for bag in bags]
    counts = np.bincount(dataset.labels[split.train])
    class_weights = counts.mean() / counts if training.class_weighting == "balanced" else np.ones_like(counts)
    weights = {name: value.clone().requires_grad_() for name, value in start.items() if "network" in name}
    trained = [value for name, value in weights.items() if config.model.instance_weight or "instance" not in name]
    adam = torch.optim.Adam(trained, training.learning_rate, (0.5, 0.9), weight_decay=training.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, training.epochs, 5e-6)
    for epoch in np.split(np.array(order), training.epochs):
        assert set(epoch) == set(split.train)
        losses = []
        for item, label in zip(epoch, dataset.labels[epoch], strict=True):
            adam.zero_grad()
            loss = bag_loss(dsmil_streams(weights, bags[item], config.model), label, config) * class_weights[label]
            loss.backward()
            adam.step()
            losses.append(loss.item())
        schedule.step()
    held_out = [probabilities(dsmil_streams(weights, bags[item], config.model), config) for item in split.held_out]
    return weights, torch.stack(held_out), np.mean(losses)


def assert_matches_loop(dataset, splits, model, **settings):
    spy, visits = record_visits(dataset)
    epoch_size = max(len(split.train) for split in splits)
    config = recipe(model, [spy], epochs=4, learning_rate=1e-3, **settings)
    results = train(config, dataset, splits, epoch_size=epoch_size)
    starts = train(recipe(model, epochs=1, learning_rate=1e-30), dataset, splits, epoch_size=epoch_size)
    for split, result, start in zip(splits, results, starts, strict=True):
        weights, held_out, loss = per_bag_loop(config, dataset, split, start.weights, visits[tuple(split.train)])
        assert max((weights[name] - start.weights[name]).abs().max() for name in weights) > 2e-3
        torch.testing.assert_close({name: result.weights[name] for name in weights}, weights, atol=2e-5, rtol=0)
        torch.testing.assert_close(torch.tensor(result.logits).softmax(1), held_out, atol=2e-5, rtol=0)
        assert result.diagnostics["train_loss"] == pytest.approx(loss, abs=2e-5)


@pytest.mark.parametrize("network", [Dsmil, AutogradDsmil])
@pytest.mark.parametrize(
    ("query", "instance_weight"), [("mlp", 0.5), ("linear", 0.25), ("mlp", 0), ("linear", 0), ("mlp", 1)]
)
def test_matches_the_per_bag_loop(ragged, network, query, instance_weight):
    assert_matches_loop(ragged, SPLITS, network(query=query, instance_weight=instance_weight))


@pytest.mark.parametrize("network", [Dsmil, AutogradDsmil])
@pytest.mark.parametrize("loss", ["binary_cross_entropy", "cross_entropy"])
def test_matches_with_every_option(ragged, network, loss):
    options = {"loss": loss, "class_weighting": "balanced", "standardise": True}
    calibration = {"label_smoothing": 0.2, "entropy_penalty": 0.3}
    assert_matches_loop(ragged, SPLITS, network(instance_weight=0.75), calibration=calibration, **options)


def test_matches_on_bags_large_enough_for_the_fused_layers(tmp_path):
    dataset = write_bags(tmp_path, *planted_bags([600, 520, 700, 30], features=128))
    splits = [Split(0, np.arange(3), np.array([3])), Split(1, np.arange(2, 4), np.arange(2))]
    assert_matches_loop(dataset, splits, Dsmil())


def test_matches_with_many_classes(tmp_path):
    dataset = write_bags(tmp_path, *planted_bags(RAGGED_LENGTHS, classes=5))
    assert_matches_loop(dataset, SPLITS, Dsmil())


def test_every_order_of_bags_is_equally_likely(ragged):
    spy, visits = record_visits(ragged)
    split = Split(0, np.array([3, 4, 5]), np.array([0]))
    train(recipe(Dsmil(instance_weight=1), [spy], epochs=900), ragged, [split], epoch_size=3)
    _, counts = np.unique(np.reshape(visits[3, 4, 5], (-1, 3)), axis=0, return_counts=True)
    np.testing.assert_allclose(counts, [150] * 6, atol=40)
