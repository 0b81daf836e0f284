"""The usual way to train the multi-scale network: torchvision, float32, default Adam."""

from itertools import permutations

import torch
import torchvision
from torch import nn
from torch.nn import functional
from torchvision import transforms

SIZE, VIEWS, RATIO = 160, 3, 0.85


class PlainNetwork(nn.Module):
    """MTSL-SCME as the paper describes it."""

    def __init__(self, backbone, classes):
        super().__init__()
        resnet = torchvision.models.get_model(backbone)
        width = resnet.fc.in_features
        self.features = nn.Sequential(*list(resnet.children())[:-2])
        self.encoding = nn.Parameter(torch.randn(VIEWS, 8, 1, 1))
        self.join = nn.Conv2d(VIEWS * (width + 8), 512, 1)
        self.classify = nn.Linear(512, classes)
        self.auxiliary = nn.ModuleList(nn.Linear(width, classes) for _ in range(VIEWS))

    def forward(self, views):
        maps = [self.features(view) for view in views]
        encodings = [row.expand(len(maps[0]), -1, *maps[0].shape[2:]) for row in self.encoding]
        logits = self.classify(self.join(torch.cat(maps + encodings, dim=1)).mean((2, 3)))
        return logits, [head(each.mean((2, 3))) for head, each in zip(self.auxiliary, maps, strict=True)]


def plain_views(image):
    finish = transforms.Compose(
        [
            transforms.Resize((SIZE, SIZE)),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    sides = [round(image.height * RATIO**view) for view in range(VIEWS)]
    return [finish(transforms.CenterCrop(side)(image)) for side in sides]


def train_epoch(network, optimiser, batches):
    for views, labels in batches:
        logits, auxiliary = network(views)
        pairs = list(permutations([each.log_softmax(1) for each in auxiliary], 2))
        consistency = sum(functional.kl_div(*p, reduction="batchmean", log_target=True) for p in pairs)
        optimiser.zero_grad()
        (functional.cross_entropy(logits, labels) + consistency / len(pairs)).backward()
        optimiser.step()
