"""A frozen network that turns patches into features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from ...data_io.errors import InputError
from ..backbones.backbone import Backbone
from ..memory import is_out_of_memory
from ..precision import Precision, product_dtype
from .fusion import fused

# On a CPU, few enough that activations stay in its cache.
_CPU_BATCH, _GPU_BATCH = 8, 64


class Encoder:
    def __init__(self, trunk: nn.Module, patch_size: int, precision: Precision, device: str = "cpu") -> None:
        """`trunk` comes from `load_trunk`."""
        published: Any = trunk.pretrained_cfg
        self._resize = _published_resize(published) if published.get("fixed_input_size") else None
        self._prefix_tokens = getattr(trunk, "num_prefix_tokens", 1)
        self._device = torch.device(device)
        self.batch_size = _CPU_BATCH if device == "cpu" else _GPU_BATCH
        side = published["input_size"][-1] if self._resize else patch_size
        probe = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(0)).to(device)
        try:
            self._backbone = Backbone(trunk, 0, probe, product_dtype(precision, self._device))
        except (RuntimeError, AssertionError) as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{published['architecture']} cannot take {side} pixels ({error}). Give another --patch-size."
            ) from error
        if device == "cpu":
            self._backbone.rewrite_frozen_part(fused, self.batch_size)

    def prepare(self, patch: Image.Image) -> NDArray[np.uint8]:
        """A network with a fixed input gets the resize and crop that it was published with. Others see the patch."""
        return np.asarray(self._resize(patch) if self._resize else patch)

    @torch.inference_mode()
    def __call__(
        self, patches: NDArray[np.uint8], stain: Callable[[Tensor], Tensor] | None = None
    ) -> NDArray[np.float32]:
        """`patches` is (patches, height, width, 3), from `prepare`."""
        pixels = torch.from_numpy(patches).to(self._device)
        # On a GPU, convolutions would otherwise round float32 to 10 bits.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            output = self._backbone.frozen_part((stain(pixels) if stain else pixels).permute(0, 3, 1, 2)).float()
        if output.ndim == 3:
            # Virchow gives tokens, and its embedding is the class token beside the mean of the patches'.
            output = torch.cat([output[:, 0], output[:, self._prefix_tokens :].mean(dim=1)], dim=1)
        return output.cpu().numpy()


def _published_resize(published: dict[str, Any]) -> Callable[[Image.Image], Any]:
    from timm.data.transforms_factory import transforms_imagenet_eval
    from torchvision.transforms import Compose

    options = {key: published[key] for key in ("crop_pct", "crop_mode", "interpolation") if published.get(key)}
    *geometry, _to_tensor = transforms_imagenet_eval(published["input_size"][-1], normalize=False, **options).transforms
    return Compose(geometry)
