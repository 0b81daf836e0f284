"""The usual way to train a MIL network: one bag per step, float32, default Adam, bags already in memory."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, one_hot


class PlainDsmil(nn.Module):
    """The reference network, with one logit per class."""

    def __init__(self, features, classes, query):
        super().__init__()
        self.instance = nn.Linear(features, classes)
        self.query = nn.Linear(features, 128)
        if query == "mlp":
            self.query = nn.Sequential(self.query, nn.ReLU(), nn.Linear(128, 128), nn.Tanh())
        self.head = nn.Linear(classes * features, classes)

    def streams(self, bag):
        instance_logits, critical = self.instance(bag).max(dim=0)
        attention = torch.softmax(self.query(bag) @ self.query(bag[critical]).T / 128**0.5, dim=0)
        return instance_logits, self.head((attention.T @ bag).flatten())

    def loss(self, bag, label):
        target = one_hot(label, self.head.out_features).float()
        return sum(0.5 * binary_cross_entropy_with_logits(logits, target) for logits in self.streams(bag))

    @torch.no_grad()
    def logits(self, bag):
        return sum(self.streams(bag)) / 2


def bags_and_labels(dataset, items):
    return [torch.tensor(dataset.array(item)) for item in items], torch.tensor(dataset.labels[items])


def multilinear_mixup(bag):
    first, second = torch.randint(len(bag), (2, len(bag)), device=bag.device)
    alpha = torch.rand_like(bag)
    return alpha * bag[first] + (1 - alpha) * bag[second]


def sample(bag, share):
    return bag[torch.randperm(len(bag))[: max(1, round(share * len(bag)))]]


def plain_augmentations(bags):
    """By our name, at our default strength. They mix no labels, and PseMix's clustering is left out."""

    def partner():
        return bags[torch.randint(len(bags), ())]

    def inter_mixup(bag):
        other = partner()
        return bag.lerp(other[torch.randint(len(other), (len(bag),))], torch.rand(()))

    def psemix(bag):
        share = torch.rand(()).item()
        return torch.cat([sample(bag, share), sample(partner(), 1 - share)])

    return {
        "sampling": lambda bag: sample(bag, 0.5),
        "selective_sampling": lambda bag: sample(bag, 0.5 + torch.rand(()).item() / 2),
        "noise": lambda bag: bag + 0.1 * torch.randn_like(bag),
        "feature_dropout": lambda bag: dropout(bag, 0.1),
        "inter_mixup": inter_mixup,
        "intra_mixup": lambda bag: multilinear_mixup(bag) if torch.rand(()) < 0.5 else bag,
        "psemix": psemix,
    }


def train_per_bag(network, bags, labels, epochs, augment=None, learning_rate=2e-4, weight_decay=5e-3):
    optimiser = torch.optim.Adam(network.parameters(), lr=learning_rate, betas=(0.5, 0.9), weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs, 5e-6)
    for _ in range(epochs):
        for index in torch.randperm(len(bags)).tolist():
            optimiser.zero_grad()
            network.loss(augment(bags[index]) if augment else bags[index], labels[index]).backward()
            optimiser.step()
        schedule.step()
