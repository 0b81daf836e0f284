"""The usual way to train a MIL network: one bag per step, float32, default Adam, bags already in memory."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot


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


def bags_and_labels(dataset, items):
    return [torch.tensor(dataset.array(item)) for item in items], torch.tensor(dataset.labels[items])


def multilinear_mixup(bag):
    first, second = torch.randint(len(bag), (2, len(bag)))
    alpha = torch.rand(bag.shape)
    return alpha * bag[first] + (1 - alpha) * bag[second]


def train_per_bag(network, bags, labels, epochs, augment=None, learning_rate=2e-4, weight_decay=5e-3):
    optimiser = torch.optim.Adam(network.parameters(), lr=learning_rate, betas=(0.5, 0.9), weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs, 5e-6)
    for _ in range(epochs):
        for index in torch.randperm(len(bags)).tolist():
            optimiser.zero_grad()
            network.loss(augment(bags[index]) if augment else bags[index], labels[index]).backward()
            optimiser.step()
        schedule.step()
