"""The usual way to train a MIL network: one bag per step, float32, default Adam, bags already in memory."""

from functools import reduce
from operator import add

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot
from torchmil.models import ABMIL, CLAM_SB, DSMIL, TransMIL
from torchmil.nn import MaxPool, MeanPool


class PlainDsmil(nn.Module):
    """The reference network, with one logit per class."""

    def __init__(self, features, classes, query):
        super().__init__()
        self.instance = nn.Linear(features, classes)
        self.query = nn.Linear(features, 128)
        if query == "mlp":
            self.query = nn.Sequential(self.query, nn.ReLU(), nn.Linear(128, 128), nn.Tanh())
        self.head = nn.Linear(classes * features, classes)

    def loss(self, bag, label):
        instance_logits, critical = self.instance(bag).max(dim=0)
        attention = torch.softmax(self.query(bag) @ self.query(bag[critical]).T / 128**0.5, dim=0)
        bag_logits = self.head((attention.T @ bag).flatten())
        target = one_hot(label, len(bag_logits)).float()
        return sum(0.5 * binary_cross_entropy_with_logits(z, target) for z in (instance_logits, bag_logits))


class Torchmil(nn.Module):
    """One of torchmil's models, which have a single logit for two classes, with a weight for each of its losses."""

    def __init__(self, model, loss_weights=(1,)):
        super().__init__()
        self.model, self.loss_weights = model, loss_weights

    def logit(self, bag):
        return self.model(bag[None])

    def loss(self, bag, label):
        _, losses = self.model.compute_loss(label[None], bag[None])
        weighted = zip(self.loss_weights, losses.values(), strict=True)
        return reduce(add, [loss if weight == 1 else weight * loss for weight, loss in weighted])


class TorchmilPooling(nn.Module):
    """torchmil has the pooling layers, but no model around them."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def logit(self, bag):
        return self.layers(bag[None]).view(())

    def loss(self, bag, label):
        return binary_cross_entropy_with_logits(self.logit(bag), label.float())


class SmoothSvm(nn.Module):
    """CLAM's instance loss. torchmil 1.0.2's is slower, and fails on a shape once an instance's margin is large."""

    def forward(self, scores, labels):
        labels = labels.view(-1).long()
        return cross_entropy(scores - one_hot(labels, 2), labels)


def torchmil_version(config, features):
    """torchmil's network with the settings of one of our configs."""
    shape = (features,)
    if config.name == "dsmil":
        return Torchmil(DSMIL(shape, att_dim=config.width, nonlinear_q=config.query == "mlp"), (0.5, 0.5))
    if config.name == "transmil":
        sizes = {"att_dim": config.width, "n_heads": config.heads, "n_landmarks": config.landmarks}
        return Torchmil(TransMIL(shape, dropout=config.dropout, **sizes))
    embed = nn.Sequential(*([nn.Linear(features, config.width), nn.ReLU()] if config.width else []))
    if config.dropout:
        embed.append(nn.Dropout(config.dropout))
    if pool := {"mean_pooling": MeanPool, "max_pooling": MaxPool}.get(config.name):
        return TorchmilPooling(*embed, pool(), nn.Linear(config.width or features, 1))
    attention = {"att_dim": config.attention_width, "gated": config.gated, "feat_ext": embed}
    if config.name in ("abmil", "gated_abmil"):
        return Torchmil(ABMIL(shape, **attention))
    clam = CLAM_SB(shape, k_sample=config.clustered_instances, **attention)
    clam.inst_loss_fn = SmoothSvm()
    # It sums the two classes' clustering losses, where we take their mean.
    return Torchmil(clam, (1, config.clustering_weight / 2))


def bags_and_labels(dataset, items):
    return [torch.tensor(dataset.array(item)) for item in items], torch.tensor(dataset.labels[items])


def multilinear_mixup(bag):
    first, second = torch.randint(len(bag), (2, len(bag)))
    alpha = torch.rand(bag.shape)
    return alpha * bag[first] + (1 - alpha) * bag[second]


def train_per_bag(network, bags, labels, epochs, mixup=False, learning_rate=2e-4, weight_decay=5e-3):
    optimiser = torch.optim.Adam(network.parameters(), lr=learning_rate, betas=(0.5, 0.9), weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs, 5e-6)
    for _ in range(epochs):
        for index in torch.randperm(len(bags)).tolist():
            optimiser.zero_grad()
            network.loss(multilinear_mixup(bags[index]) if mixup else bags[index], labels[index]).backward()
            optimiser.step()
        schedule.step()
