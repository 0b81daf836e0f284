"""Encoders by name: timm's, the hub's, and the pathology models that need more than their hub config says."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from ...data_io.errors import InputError
from ..backbones.pretrained import HUB, check_backbone_name, create_trunk

_CONFIG_FILE = "config.json"


@dataclass(frozen=True)
class Published:
    """What a model's authors tell users to pass to timm, and to its transform."""

    repository: str
    options: dict[str, Any] = field(default_factory=dict)
    gated_mlp: bool = False
    preprocessing: dict[str, Any] = field(default_factory=dict)


_WHOLE_PATCH = {"input_size": (3, 224, 224), "crop_pct": 1.0}
_UNI2 = {"img_size": 224, "patch_size": 14, "depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2}
PATHOLOGY_ENCODERS = {
    "uni": Published("MahmoodLab/UNI", {"init_values": 1e-5, "dynamic_img_size": True}),
    "uni2-h": Published(
        "MahmoodLab/UNI2-h",
        _UNI2 | {"init_values": 1e-5, "no_embed_class": True, "reg_tokens": 8, "dynamic_img_size": True},
        gated_mlp=True,
    ),
    "virchow": Published("paige-ai/Virchow", gated_mlp=True),
    "virchow2": Published("paige-ai/Virchow2", gated_mlp=True),
    "h-optimus-0": Published(
        "bioptimus/H-optimus-0",
        {"init_values": 1e-5, "dynamic_img_size": False},
        preprocessing=_WHOLE_PATCH | {"mean": (0.707223, 0.578729, 0.703617), "std": (0.211883, 0.230117, 0.177517)},
    ),
    "prov-gigapath": Published(
        "prov-gigapath/prov-gigapath",
        preprocessing={"input_size": (3, 224, 224), "crop_pct": 0.875, "interpolation": "bicubic"},
    ),
}


def load_trunk(name: str, weights: str | None, patch_size: int) -> nn.Module:
    """The network, whose `pretrained_cfg` gives its preprocessing. Downloads what the hub's cache lacks."""
    repository = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    known = {key: entry for alias, entry in PATHOLOGY_ENCODERS.items() for key in (alias, entry.repository.lower())}
    if repository.lower() in known or "/" in repository:
        trunk = _from_repository(known.get(repository.lower(), Published(repository)), weights)
    else:
        trunk = _from_timm(name, weights, patch_size)
    return trunk.eval().requires_grad_(False)


def _from_timm(name: str, weights: str | None, patch_size: int) -> nn.Module:
    from timm.models import get_pretrained_cfg

    try:
        published = get_pretrained_cfg(check_backbone_name(name))
        size = published.input_size[-1] if published else patch_size
        return create_trunk(name, weights or HUB, size)
    except ValueError as error:
        raise InputError(
            f"--encoder: {error}. Give a timm name, a hub repository such as OWNER/MODEL, or one of "
            f"{', '.join(PATHOLOGY_ENCODERS)}."
        ) from error
    except InputError as error:
        # The message was written for a space file.
        message = str(error).replace("model.weights", "--weights").replace("model.backbone", "--encoder")
        raise InputError(message.replace(f"Use `{HUB}`", "Leave it out")) from error


def _from_repository(published: Published, weights: str | None) -> nn.Module:
    if not weights and Path(published.repository).exists():
        raise InputError(f"--encoder {published.repository} is a path. Give the model's name, and this as --weights.")
    if weights and not Path(weights, _CONFIG_FILE).is_file():
        raise InputError(
            f"--weights {weights} must be a copy of the repository {published.repository}: a folder with its "
            f"{_CONFIG_FILE} and its weights."
        )
    try:
        config = json.loads(_config_file(published.repository, weights).read_bytes())
        if "architecture" in config:
            return _timm_repository(published, weights)
        from .transformers_trunk import TransformersTrunk

        return TransformersTrunk(weights or published.repository)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The hub's, timm's and torch's errors share no base.
        cause = str(error).strip().partition("\n")[0][:300]
        remedy = "Check the name and the connection. For a gated model, ask for access on its page and run `hf auth "
        remedy += "login`. Or give a downloaded copy as --weights."
        raise InputError(
            f"The encoder {published.repository} could not be loaded ({type(error).__name__}: {cause}). "
            + ("Check that --weights is a whole copy of it." if weights else remedy)
        ) from error


def _config_file(repository: str, folder: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    name, _, revision = repository.partition("@")
    return (
        Path(folder, _CONFIG_FILE) if folder else Path(hf_hub_download(name, _CONFIG_FILE, revision=revision or None))
    )


def _timm_repository(published: Published, folder: str | None) -> nn.Module:
    import timm
    from timm.layers.mlp import SwiGLUPacked

    options = published.options | ({"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU} if published.gated_mlp else {})
    source = f"local-dir:{folder}" if folder else f"hf-hub:{published.repository}"
    trunk: Any = timm.create_model(source, pretrained=True, num_classes=0, **options)
    # A transformer that could take any size still knows only the one that it was trained on.
    fixed = {"fixed_input_size": True} if hasattr(trunk, "patch_embed") else {}
    trunk.pretrained_cfg = trunk.pretrained_cfg | fixed | published.preprocessing
    return trunk
