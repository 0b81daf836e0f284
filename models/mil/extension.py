"""A recipe that also takes users' own networks and augmentations."""

import inspect
import re
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, create_model

from ...data_io.errors import InputError
from ..config import Config, OneOrMany
from .module_augmentation import AugmentationConfig
from .network import NetworkConfig
from .plan import Augmentation
from .recipe import MilRecipe
from .registry import BY_NAME, DSMIL_IF_UNNAMED, REGISTERED


def recipe_with(components: Sequence[type]) -> type[MilRecipe]:
    """A recipe class whose `model` and `augmentation` also accept these config classes. Equal calls give one class.

    Raises `InputError` for a class that cannot be named in a space. A recipe's `check_on` tries the modules.
    """
    own = tuple(dict.fromkeys(components))
    if problems := list(_problems(own)):
        raise InputError(*problems)
    return _extended(own) if own else MilRecipe


@cache
def _extended(own: tuple[type, ...]) -> type[MilRecipe]:
    networks, augmentations = (
        reduce(or_, [config for config in (*REGISTERED, *own) if issubclass(config, kind)])
        for kind in (NetworkConfig, Augmentation)
    )
    annotations: dict[str, Any] = {
        "model": Annotated[networks, BY_NAME, DSMIL_IF_UNNAMED],
        "augmentation": Annotated[tuple[Annotated[augmentations, BY_NAME], ...], OneOrMany],
    }
    fields: dict[str, Any] = {
        key: (annotations[key], Field(field.default, description=field.description))
        for key, field in MilRecipe.model_fields.items()
        if key in annotations
    }
    return create_model(MilRecipe.__name__, __base__=MilRecipe, **fields)


def _problems(own: Sequence[type]) -> Iterator[str]:
    taken = {_name(config): f"histotune's {config.__name__}" for config in REGISTERED}
    for config in own:
        title = getattr(config, "__name__", repr(config))
        if not (isinstance(config, type) and issubclass(config, NetworkConfig | Augmentation)):
            yield f"{title} must be a subclass of {NetworkConfig.__name__} or {AugmentationConfig.__name__}."
            continue
        if inspect.isabstract(config):
            yield f"{title} has no `{min(config.__abstractmethods__)}` method. Add one that returns its module."
        if issubclass(config, NetworkConfig) and _inherits_our_gradient(config):
            yield f"{title} builds its own module, but inherits the gradient of one of ours. Subclass NetworkConfig."
        for key, field in config.model_fields.items():
            words = [key, *(get_args(field.annotation) if get_origin(field.annotation) is Literal else ())]
            if key != "name" and any(isinstance(word, str) and word != word.lower() for word in words):
                yield f"{title}.{key}: write its name and its choices in lower case, as space files are read."
        name = _name(config)
        if name is None:
            yield f'{title} needs one name, in lower case, written as: name: Literal["my_name"] = "my_name"'
        elif name in taken:
            yield f"{title} has the name {name!r}, and so has {taken[name]}. Give it another."
        else:
            taken[name] = title


def _inherits_our_gradient(config: type[NetworkConfig]) -> bool:
    ours = [network for network in REGISTERED if issubclass(network, NetworkConfig)]
    derived = {network.derived_gradient for network in ours} - {NetworkConfig.derived_gradient}
    return config.derived_gradient in derived and config.build not in {network.build for network in ours}


def _name(config: type[Config]) -> str | None:
    field = config.model_fields.get("name")
    if field is None or get_origin(field.annotation) is not Literal or get_args(field.annotation) != (field.default,):
        return None
    # Space files are read in lower case, and a dot would split a parameter's path.
    return field.default if isinstance(field.default, str) and re.fullmatch(r"[a-z0-9_-]+", field.default) else None
