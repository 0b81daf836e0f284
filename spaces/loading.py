"""From a space file, a bundled name or a mapping, plus `--set` overrides, to checked spaces."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..data_io.errors import InputError
from ..models.config import Config
from .bundled import bundled_path
from .settings import Settings
from .space import Space, build_space
from .tasks import TASKS
from .tree import KEYWORDS
from .yaml_file import parse_documents, read_documents

SpaceSource = str | Path | Mapping[str, Any]
_FREE_TEXT_KEYS = ("label", "origin", "dataset", "extends", "positive")


def load_space(space: SpaceSource, overrides: Sequence[str] = ()) -> Space:
    """Read and check one space. Each override reads `key.path=value`, with the value in YAML."""
    first, *others = load_spaces(space, overrides)
    if others:
        raise InputError(f"{first.source} holds {len(others) + 1} documents, and a search takes one.")
    return first


def load_spaces(space: SpaceSource, overrides: Sequence[str] = ()) -> list[Space]:
    """As `load_space`, for a file that may hold several documents."""
    source = "space" if isinstance(space, Mapping) else str(space)
    documents = _documents(space, source, ())
    for override in overrides:
        for document in documents:
            _override(document, override)
    return [build_space(document, source) for document in documents]


def _documents(space: SpaceSource, source: str, extending: tuple[Path, ...]) -> list[dict[str, Any]]:
    """With what they extend laid beneath them. `extending` holds the files that led here."""
    if isinstance(space, Mapping):
        folder, documents = Path(), [dict(space)]
    else:
        file = (Path(space) if Path(space).is_file() else bundled_path(source)).resolve()
        if file in extending:
            raise InputError(f"{source} extends itself. Remove one `extends`.")
        folder, documents, extending = file.parent, read_documents(file), (*extending, file)
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{source} must hold keys and values, such as `task: mil`. See `histotune spaces`.")
    documents = [_canonical(document, source) for document in documents]
    for index, document in enumerate(documents):
        if (name := document.pop("extends", None)) is not None:
            base = str(folder / str(name) if (folder / str(name)).is_file() else bundled_path(str(name)))
            first, *others = _documents(base, base, extending)
            if others:
                raise InputError(f"{source} extends {name}, which holds several documents. Extend one space.")
            documents[index] = _extended({key: value for key, value in first.items() if key != "origin"}, document)
    return documents


def _extended(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge, unless one is a distribution or the upper one says which component it is. null removes a key."""
    merged = base | top
    for key, value in top.items():
        if isinstance(value, dict) and isinstance(below := base.get(key), dict):
            is_open = any(word in value for word in KEYWORDS) or any(word in below for word in KEYWORDS[:-1])
            if not is_open and value.get("name", below.get("name")) == below.get("name"):
                merged[key] = _extended(below, value)
    return {key: value for key, value in merged.items() if value is not None}


def _override(document: dict[str, Any], override: str) -> None:
    source = f"--set {override}"
    path, _, text = override.partition("=")
    values = parse_documents(text.encode(), source)
    if not path or not text.strip():
        raise InputError(f"{source}: write it as key.path=value, for example training.epochs=50.")
    *parents, last = path.strip().lower().split(".")
    node: Any = document
    for key in parents:
        node = node.setdefault(key, {}) if isinstance(node, dict) else node[_position(node, key, source)]
        if not isinstance(node, dict | list):
            raise InputError(f"{source}: {key} holds the value {node!r}, which has no keys.")
    value = _canonical({last: values[0]}, source)[last] if values else None
    if isinstance(node, list):
        node[_position(node, last, source)] = value
        return
    if last in KEYWORDS[:-1]:
        node.clear()
    if last == "name":
        node.pop("one_of", None)
    node[last] = value
    if value is None:
        del node[last]


def _position(items: list[Any], key: str, source: str) -> int:
    if not key.isdecimal() or int(key) >= len(items):
        raise InputError(f"{source}: {key!r} is not a position in a list of {len(items)}. Count from 0.")
    return int(key)


def _canonical(value: Any, source: str) -> Any:
    """A copy with keys, and the names that the configs know, in lower case."""
    if isinstance(value, list | tuple):
        return [_canonical(item, source) for item in value]
    if isinstance(value, str):
        return value.strip().lower() if value.strip().lower() in _known_names() else value
    if not isinstance(value, Mapping):
        return value
    lowered: dict[str, Any] = {}
    for written_key, item in value.items():
        key = str(written_key).strip().lower()
        if key in lowered:
            raise InputError(f"{source}: the key {key!r} is given twice, in different letter case. Keep one.")
        lowered[key] = item if key in _FREE_TEXT_KEYS else _canonical(item, source)
    return lowered


def _known_names() -> frozenset[str]:
    return _names_in(Settings, *(task.recipe for task in TASKS.values()))


@cache
def _names_in(*configs: type[Config]) -> frozenset[str]:
    return frozenset(name for config in configs for name in _literals(config.model_json_schema()))


def _literals(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from (name for name in [schema.get("const"), *schema.get("enum", ())] if isinstance(name, str))
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _literals(child)
