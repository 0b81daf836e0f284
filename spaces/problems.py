"""Validation errors as sentences that give the key's path, the value, the rule and the nearest valid name."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..models.config import UnknownKey


def nearest(word: object, valid: Iterable[str], cutoff: float = 0.5) -> str | None:
    return next(iter(difflib.get_close_matches(str(word), list(valid), n=1, cutoff=cutoff)), None)


def not_among(word: object, valid: Iterable[str], noun: str) -> str:
    valid = list(valid)
    guess = f" Did you mean {meant!r}?" if (meant := nearest(word, valid)) else ""
    return f"{word!r} is not a valid {noun}.{guess} Valid: {', '.join(valid)}."


def explain(error: ValidationError, raw: Any) -> list[str]:
    """One sentence per key. A union complains once per member, so its complaints are joined."""
    by_path: dict[str, list[ErrorDetails]] = {}
    for details in error.errors():
        by_path.setdefault(_path(details, raw), []).append(details)
    return [f"{path}: {_sentence(group)}" if path else _sentence(group) for path, group in by_path.items()]


def _path(details: ErrorDetails, raw: Any) -> str:
    """The location as the user wrote it, without the steps that pydantic adds for unions."""
    steps = []
    for step in details["loc"]:
        if (isinstance(raw, dict) and step in raw) or (isinstance(raw, list) and isinstance(step, int)):
            steps.append(str(step))
            raw = raw[step]  # pyright: ignore[reportArgumentType, reportCallIssue]
    return ".".join(steps)


def _sentence(group: list[ErrorDetails]) -> str:
    first = group[0]
    value, context = first["input"], first.get("ctx", {})
    if isinstance(value, UnknownKey):
        return not_among(first["loc"][-1], value.valid, "key")
    if first["type"] == "union_tag_invalid":
        return not_among(context["tag"], _quoted(context["expected_tags"]), "name") + " Your own need --code FILE."
    if first["type"] in ("union_tag_not_found", "model_attributes_type"):
        return f"{value!r} needs a `name`, as in {{name: none}}."
    if first["type"] == "missing":
        return f"`{first['loc'][-1]}` is missing."
    if first["type"] == "value_error":
        return f"{str(context['error']).rstrip('.')}.".replace("?.", "?")
    if len(group) == 1 and first["type"] == "literal_error" and (valid := _quoted(context["expected"])):
        return not_among(value, valid, "value")
    rules = dict.fromkeys(re.sub(r"^Input should be | or instance of \w+", "", item["msg"]) for item in group)
    return f"{value!r} is not allowed: it must be {', or '.join(rules)}."


def _quoted(text: str) -> list[str]:
    return re.findall(r"'([^']*)'", text)
