"""torchmil's networks, as the plain loop takes them."""

from functools import reduce
from operator import add

from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot
from torchmil.models import ABMIL, CLAM_SB, DSMIL, TransMIL
from torchmil.nn import MaxPool, MeanPool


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
