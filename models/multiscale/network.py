"""The multi-scale network and its settings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from ...data_io.errors import InputError
from ..backbones.backbone import Backbone
from ..backbones.pretrained import HUB, RANDOM, check_backbone_name, create_trunk
from ..config import Config
from ..memory import is_out_of_memory
from ..task import Weights

ENCODING_WIDTH = 8


class MultiscaleModel(Config):
    """The defaults give the paper's MTSL-SCME."""

    backbone: str = "resnet50.tv_in1k"
    """Any timm model, vision transformers included."""
    weights: str = Field(default=HUB, min_length=1)
    """`hub`, `random`, a .safetensors file, or a folder that holds model.safetensors."""
    image_size: int = Field(default=160, ge=16, le=2048)
    """The side, in pixels, of the square to which every view is resized."""
    trainable_stages: Annotated[int, Field(ge=0)] | Literal["all"] = "all"
    """How many of the backbone's last stages (a transformer's blocks) train. 0 trains only the heads."""
    crops: int = Field(default=2, ge=0, le=8)
    """The number of nested crops that are seen beside the whole image."""
    crop_ratio: float = Field(default=0.85, gt=0, lt=1)
    """Each crop's height and width as a share of the view before it."""
    crop_centre: Literal["centre", "jitter"] = "centre"
    """`jitter` places each training crop at random within the view before it. Prediction always centres."""
    consistency_weight: float = Field(default=1.0, ge=0)
    """The weight of the pairwise KL divergence between the views' auxiliary heads."""
    auxiliary_weight: float = Field(default=0.0, ge=0)
    """The weight of the auxiliary heads' own cross-entropy. The paper gives them no labels."""
    modality_encoding: bool = True
    """Join a learned row of 8 numbers to each view's features."""
    head_width: int = Field(default=512, ge=1, le=8192)
    """The channels of the main head's 1x1 convolution, and so the length of an embedding."""

    @field_validator("backbone")
    @classmethod
    def _known_to_timm(cls, name: str) -> str:
        return check_backbone_name(name)

    @field_validator("weights")
    @classmethod
    def _independent_of_working_directory(cls, weights: str) -> str:
        return weights if weights in (HUB, RANDOM) else str(Path(weights).expanduser().absolute())

    def ignored(self) -> dict[str, str]:
        if self.crops == 0:
            fields = "crop_ratio crop_centre consistency_weight auxiliary_weight modality_encoding"
            return dict.fromkeys(fields.split(), "with 0 crops there is only one view")
        if self.trainable_stages == 0:
            fields = "consistency_weight auxiliary_weight"
            return dict.fromkeys(fields.split(), "auxiliary heads act through the backbone, which is frozen")
        return {}

    @property
    def views(self) -> int:
        return self.crops + 1

    @property
    def has_auxiliary_heads(self) -> bool:
        return "consistency_weight" not in self.ignored() and self.consistency_weight + self.auxiliary_weight > 0


class Heads(nn.Module):
    """The main head and one auxiliary head per view, over features of (views, images, width).

    The paper's 1x1 convolution commutes with the average pooling after it, so it is a linear layer here.
    """

    def __init__(self, model: MultiscaleModel, width: int, classes: int) -> None:
        super().__init__()
        encoding_width = ENCODING_WIDTH if model.modality_encoding and model.crops else 0
        self.join = nn.Linear(model.views * (width + encoding_width), model.head_width)
        self.classify = nn.Linear(model.head_width, classes)
        self.encoding = nn.Parameter(torch.randn(model.views, encoding_width)) if encoding_width else None
        auxiliary_heads = model.views if model.has_auxiliary_heads else 0
        self.auxiliary = nn.ModuleList(nn.Linear(width, classes) for _ in range(auxiliary_heads))

    def embed(self, features: Tensor) -> Tensor:
        if self.encoding is not None:
            features = torch.cat([features, self.encoding[:, None].expand(-1, features.shape[1], -1)], dim=-1)
        return self.join(features.transpose(0, 1).flatten(1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        """The main logits, and the auxiliary heads' as (views, images, classes) if there are any."""
        auxiliary = [head(features[view]) for view, head in enumerate(self.auxiliary)]
        return self.classify(self.embed(features)), torch.stack(auxiliary) if auxiliary else None


class Network:
    """A backbone and its heads, on a device. With `saved` weights, nothing pretrained is read."""

    def __init__(
        self,
        model: MultiscaleModel,
        classes: int,
        device: torch.device,
        dtype: torch.dtype,
        saved: Weights | None = None,
    ) -> None:
        probe = torch.randn(2, 3, model.image_size, model.image_size).to(device)
        with _size_refused(model, AssertionError, ValueError):
            trunk = create_trunk(model.backbone, RANDOM if saved else model.weights, model.image_size)
        if saved:
            trunk.load_state_dict(_under("trunk.", saved))
        # Too small an image shows only when a layer finds no pixels left.
        with _size_refused(model, AssertionError, ValueError, RuntimeError):
            self.backbone = Backbone(trunk, model.trainable_stages, probe, dtype)
        self.heads = Heads(model, self.backbone.width, classes).to(device)
        if saved:
            self.heads.load_state_dict(_under("heads.", saved))
        self.modules = nn.ModuleDict({"trunk": trunk, "heads": self.heads})

    def weights(self) -> Weights:
        """Dense copies, as safetensors needs them."""
        return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in self.modules.state_dict().items()}


@contextmanager
def _size_refused(model: MultiscaleModel, *refusals: type[Exception]) -> Iterator[None]:
    try:
        yield
    except refusals as error:
        if is_out_of_memory(error) or (isinstance(error, RuntimeError) and not re.search("size|shape", str(error))):
            raise
        raise InputError(
            f"model.image_size is {model.image_size}, which {model.backbone} does not take ({error}). "
            "Use the size that it was trained at."
        ) from error


def _under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
