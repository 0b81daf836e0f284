"""A vision transformer in the format of the transformers library, such as Phikon, presented as timm would."""

from importlib import import_module
from typing import Any

from torch import Tensor, nn

from ...data_io.errors import InputError

_INTERPOLATIONS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


class TransformersTrunk(nn.Module):
    def __init__(self, source: str) -> None:
        super().__init__()
        try:
            transformers: Any = import_module("transformers")
        except ImportError as error:
            raise InputError(f"{source} is not in timm's format. Run `pip install transformers` ({error}).") from error
        # A repository's own code is never run.
        self.model, loaded = transformers.AutoModel.from_pretrained(
            source, trust_remote_code=False, output_loading_info=True
        )
        if missing := [key for key in loaded["missing_keys"] if not key.startswith("pooler.")]:
            raise InputError(f"{source} has no weights for {missing[0]}. Give a whole copy of the model.")
        if not hasattr(getattr(self.model, "embeddings", None), "cls_token"):
            raise InputError(f"{source} is not a vision transformer with a class token. Give its timm version.")
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        resized = _side(processor.size)
        side = _side(processor.crop_size) if getattr(processor, "do_center_crop", False) else resized
        self.pretrained_cfg = {
            "architecture": self.model.config.model_type,
            "fixed_input_size": True,
            "input_size": (3, side, side),
            "crop_pct": side / resized,
            "interpolation": _INTERPOLATIONS[int(processor.resample)],
            "mean": tuple(processor.image_mean) if processor.do_normalize else (0.0,) * 3,
            "std": tuple(processor.image_std) if processor.do_normalize else (1.0,) * 3,
        }

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).last_hidden_state[:, 0]


def _side(size: Any) -> int:
    return size.get("shortest_edge") or size.get("height")
