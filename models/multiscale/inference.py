"""Applying a network to items."""

import torch

from ...data_io.dataset import Indices
from ..task import Inference
from .feed import Feed
from .network import Network

_CPU_BATCH, _GPU_BATCH = 32, 128


@torch.no_grad()
def apply_network(network: Network, feed: Feed, items: Indices) -> Inference:
    backbone = network.backbone.for_inference() if len(items) else network.backbone
    heads = network.heads
    size = _CPU_BATCH if backbone.device.type == "cpu" else _GPU_BATCH
    embeddings = torch.empty(len(items), heads.classify.in_features, device=backbone.device)
    for start in range(0, len(items), size):
        views = feed.plain(items[start : start + size])
        embeddings[start : start + size] = heads.embed(torch.stack([*map(backbone.trainable_part, views)]))
    return Inference(heads.classify(embeddings).cpu().numpy(), embeddings.cpu().numpy())
