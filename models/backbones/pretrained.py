"""Making a timm network with the weights that were asked for, or failing."""

import os
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ...data_io.errors import InputError

HUB = "hub"
RANDOM = "random"
WEIGHTS_FILE = "model.safetensors"
FOLDER_VARIABLE = "HISTOTUNE_WEIGHTS"
_REMEDY = f"or set model.weights to a .safetensors file, or to a folder that holds {WEIGHTS_FILE}."


def check_backbone_name(name: str) -> str:
    import timm

    tagged = timm.list_models(include_tags=True)
    names = {*tagged, *(each.partition(".")[0] for each in tagged)}
    if name not in names:
        nearest = get_close_matches(name, sorted(names), n=1, cutoff=0)[0]
        raise ValueError(f"timm has no model called {name!r}; the nearest name is {nearest!r}")
    return name


def create_trunk(name: str, weights: str, image_size: int) -> nn.Module:
    """The network without its classifier: images in, pooled features out."""
    import timm

    options: dict[str, Any] = {"num_classes": 0}
    if _published(name).get("fixed_input_size"):
        options["img_size"] = image_size
    if weights == RANDOM:
        return timm.create_model(name, **options)
    file = weights_file(name, weights)
    try:
        # With the classifier removed on both sides timm loads strictly, so no layer stays random unnoticed.
        source = {"state_dict": _without_classifier(name, load_file(file)), "num_classes": 0}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise InputError(
            f"{file} does not hold the weights of {name} ({str(error)[:300]}). "
            f"Set model.backbone to the model that it was saved from, {_REMEDY}"
        ) from error


def portable_name(name: str, weights: str) -> str:
    """What these weights are called in the folder that `FOLDER_VARIABLE` names."""
    return f"{name if weights == HUB else xxhash.xxh3_64_hexdigest(weights.encode())}.safetensors"


def weights_file(name: str, weights: str) -> Path:
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder and (file := Path(folder, portable_name(name, weights))).is_file():
        return file.absolute()
    return _hub_file(name) if weights == HUB else _local_file(Path(weights).expanduser()).absolute()


def _published(name: str) -> dict[str, Any]:
    from timm.models import get_pretrained_cfg

    published = get_pretrained_cfg(name)
    return published.to_dict() if published else {}


def _without_classifier(name: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    layers = _published(name).get("classifier") or ()
    prefixes = tuple(f"{layer}." for layer in ([layers] if isinstance(layers, str) else layers))
    kept = {key: value for key, value in state.items() if not key.startswith(prefixes)}
    if not kept:
        # timm would take an empty state for none, and go to the hub.
        raise RuntimeError("it has no backbone tensors")
    return kept


def _local_file(path: Path) -> Path:
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if not file.is_file() or file.suffix != ".safetensors":
        raise InputError(
            f"model.weights: {file} is not a .safetensors file. Pickled checkpoints can run code, "
            f"so they are not read. Use `{HUB}`, {_REMEDY}"
        )
    return file


def _hub_file(name: str) -> Path:
    """The cached copy if there is one, so that only the first call on a machine uses the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    published = _published(name)
    if not published.get("hf_hub_id"):
        raise InputError(f"The hub has no weights for {name}. Choose another model.backbone, {_REMEDY}")
    repository, _, revision = published["hf_hub_id"].partition("@")
    filename = _safetensors_name(published.get("hf_hub_filename") or WEIGHTS_FILE)
    cached = try_to_load_from_cache(repository, filename, revision=revision or None)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, filename, revision=revision or None))
    except Exception as error:  # The client's HTTP, transfer and disk errors share no base.
        raise InputError(
            f"Could not download {filename} of {repository} for the backbone {name} "
            f"({type(error).__name__}: {error}). Check the connection and your access to it, {_REMEDY}"
        ) from error


def _safetensors_name(filename: str) -> str:
    return str(PurePosixPath(filename.replace("pytorch_model", "model")).with_suffix(".safetensors"))
