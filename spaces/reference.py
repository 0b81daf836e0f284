"""The parameter reference and the JSON Schema of space files, both generated from the configs."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from ..models.config import Config
from .settings import Evaluation, Settings
from .tasks import TASKS

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPES = {
    "integer": "whole number",
    "boolean": "`true`, `false`",
    "string": "text",
    "null": "`null`",
    "object": "mapping",
}


def parameter_reference() -> str:
    """Markdown. It includes the components that `load_code` has added."""
    lines = ["# Parameter reference", "", "Generated from the configs by `histotune reference`."]
    lines += ["", "## Settings", *_table(Settings, skip=("evaluation", "origin"))]
    lines += ["", "### `evaluation`", *_table(Evaluation)]
    for task, entry in TASKS.items():
        lines += ["", f"## `task: {task}`", *_table(entry.recipe, skip=tuple(_sections(entry.recipe)))]
        for section, configs in _sections(entry.recipe).items():
            for config in configs:
                name = config.model_fields.get("name")
                title = f"`{section}: {{name: {name.default}}}`" if name else f"`{section}`"
                summary = ["", " ".join(config.__doc__.split())] if config.__doc__ else []
                lines += ["", f"### {title}", *summary, *_table(config, skip=("name",))]
    return "\n".join(lines) + "\n"


def json_schema() -> dict[str, Any]:
    """For editors. histotune's own check is stricter, since it also knows which settings go together."""
    settings = Settings.model_json_schema()
    definitions, extra = settings["$defs"], {"extends": {"type": "string", "description": "A space to start from."}}
    settings["properties"]["objective"] = _one_or_many(settings["properties"]["objective"])
    for task, entry in TASKS.items():
        keys = {"dataset": _open(entry.recipe.model_json_schema()["properties"]["dataset"])}
        for section, configs in _sections(entry.recipe).items():
            name = f"{task}.{section}"
            forms = [_mapping({key: _open(leaf) for key, leaf in _leaves(config).items()}, name) for config in configs]
            steps = [{"type": "array", "items": _link(name)}] if section == "augmentation" else []
            definitions[name] = {"anyOf": [*forms, *steps]}
            keys[section] = _link(name) | {"description": entry.recipe.model_fields[section].description}
        definitions[task] = _mapping(settings["properties"] | extra | keys, task)
    # A file that extends another may leave its task unsaid.
    by_task = [{"allOf": [_link(task)], "properties": {"task": {"const": task}}} for task in TASKS]
    return {"$schema": "http://json-schema.org/draft-07/schema#", "anyOf": by_task, "$defs": definitions}


def _sections(recipe: type[Config]) -> dict[str, list[type[Config]]]:
    found = {key: list(dict.fromkeys(_configs_in(field.annotation))) for key, field in recipe.model_fields.items()}
    return {key: configs for key, configs in found.items() if configs}


def _configs_in(annotation: Any) -> Iterator[type[Config]]:
    if isinstance(annotation, type) and issubclass(annotation, Config):
        yield annotation
    for argument in get_args(annotation):
        yield from _configs_in(argument)


def _leaves(config: type[Config]) -> dict[str, dict[str, Any]]:
    return config.model_json_schema()["properties"]


def _link(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def _mapping(keys: dict[str, Any], alternatives: str) -> dict[str, Any]:
    branching = {"label": {"type": ["string", "number"]}, "one_of": {"type": "array", "items": _link(alternatives)}}
    return {"type": "object", "properties": keys | branching, "additionalProperties": False}


def _one_or_many(array: dict[str, Any]) -> dict[str, Any]:
    return {"description": array["description"], "anyOf": [array["items"], {"type": "array", "items": array["items"]}]}


def _open(leaf: dict[str, Any]) -> dict[str, Any]:
    """The value itself, or a distribution over such values."""
    about = {key: leaf[key] for key in ("description", "default") if key in leaf}
    value = {key: rule for key, rule in leaf.items() if key not in (*about, "title")}
    if "const" in value:
        return value
    types = {form.get("type") for form in value.get("anyOf", [value])}
    ranges = ["uniform", "log_uniform", "int"] if "number" in types else ["int"] if "integer" in types else []
    kinds = {"propertyNames": {"enum": ["choice", "one_of", *ranges]}, "minProperties": 1, "maxProperties": 1}
    return about | {
        "anyOf": [value, {"type": "object", **kinds, "additionalProperties": {"type": "array", "items": value}}]
    }


def _table(config: type[Config], skip: tuple[str, ...] = ()) -> list[str]:
    rows = [
        [
            f"`{key}`",
            f"`{json.dumps(leaf.get('default'))}`".replace('"', ""),
            _values(leaf),
            leaf.get("description", ""),
        ]
        for key, leaf in _leaves(config).items()
        if key not in skip
    ]
    if not rows:
        return []
    cells = (" | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in row) for row in rows)
    return ["", "| Key | Default | Values | Meaning |", "|---|---|---|---|", *(f"| {row} |" for row in cells)]


def _values(leaf: dict[str, Any]) -> str:
    if "anyOf" in leaf:
        return ", ".join(map(_values, leaf["anyOf"]))
    if "items" in leaf:
        return _values(leaf["items"])
    if options := leaf.get("enum") or ([leaf["const"]] if "const" in leaf else []):
        return ", ".join(f"`{option}`" for option in options)
    bounds = " and ".join(f"{sign} {leaf[key]}" for key, sign in _BOUNDS.items() if key in leaf)
    kind = leaf.get("type", "any")
    return f"{_TYPES.get(kind, kind)} {bounds}".strip()
