"""Which settings of a config have an effect."""

import json
from collections.abc import Iterator
from typing import Any

import xxhash
from pydantic_core import to_jsonable_python

from ..models.config import Config
from .tree import Fixed


def effective(config: Any) -> Any:
    """The config as plain data, less whatever has no effect. Equal results mean equal training."""
    if isinstance(config, Config):
        ignored = config.ignored()
        return {key: effective(value) for key, value in config if key not in ignored}
    if isinstance(config, tuple):
        return [step for step in map(effective, config) if step != {"name": "none"}]
    return to_jsonable_python(config)


def config_hash(config: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(config, sort_keys=True).encode())


def reasons_ignored(filled: Any, config: Any, reason: str | None = None) -> Iterator[tuple[str, str | None]]:
    """Each setting that the user wrote, with the reason why `config` ignores it, or None."""
    if isinstance(filled, Fixed):
        yield filled.name, reason
    elif isinstance(config, tuple):
        for step, step_config in zip(filled if isinstance(filled, list) else [filled], config, strict=True):
            yield from reasons_ignored(step, step_config, reason)
    elif isinstance(config, Config):
        ignored = config.ignored()
        for key, child in filled.items():
            yield from reasons_ignored(child, getattr(config, key), reason or ignored.get(key))
    else:
        # A plain list or mapping, in a user's own config.
        for child in filled.values() if isinstance(filled, dict) else filled:
            yield from reasons_ignored(child, None, reason)


def flatten(data: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings and lists as one mapping with dotted keys."""
    if not isinstance(data, dict | list | tuple) or not data:
        return {prefix: data}
    children = data.items() if isinstance(data, dict) else enumerate(data)
    return {
        path: value
        for key, child in children
        for path, value in flatten(child, f"{prefix}.{key}" if prefix else str(key)).items()
    }
