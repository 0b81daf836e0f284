"""Feature extraction as it is usually written, with OpenSlide and torchvision."""

import numpy as np
import openslide
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision import models, transforms


def plain_resnet18(weights=None):
    """With torchvision's ImageNet weights, as the hub keeps them."""
    model = models.resnet18()
    model.load_state_dict(load_file(weights or hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")))
    model.fc = torch.nn.Identity()
    return model.eval()


@torch.no_grad()
def plain_features(model, path, xy, side, size=256):
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    transform = transforms.Compose([transforms.Resize(size), transforms.ToTensor(), normalise])
    features = []
    with openslide.OpenSlide(path) as slide:
        for start in range(0, len(xy), 32):
            regions = [slide.read_region((int(x), int(y)), 0, (int(side),) * 2) for x, y in xy[start : start + 32]]
            features.append(model(torch.stack([transform(region.convert("RGB")) for region in regions])))
    return torch.cat(features).numpy()


def cosines(first, second):
    return (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
