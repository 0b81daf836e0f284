"""YAML 1.2 in and out, within limits that keep a runaway file from taking the machine."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ..data_io.errors import InputError

MAX_BYTES = 256 * 1024
MAX_BYTES_OF_EXPORT = 16 * 2**20
MAX_DEPTH = 24
MAX_VALUES = 50_000
# These two grow with an export's cohort, and are one word each.
_RECORD_OF_PATIENTS = re.compile(rb"\b(parts|chosen_by):\s+[0-9a-z]+")


def read_documents(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES_OF_EXPORT + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > MAX_BYTES_OF_EXPORT or len(_RECORD_OF_PATIENTS.sub(b"", content)) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 1024} kB, the limit for a space file.")
    return parse_documents(content, str(path))


def parse_documents(content: bytes, source: str) -> list[Any]:
    try:
        for root in _yaml().compose_all(io.BytesIO(content)):
            _check_expanded_size(root, source)
        return [document for document in _yaml().load_all(io.BytesIO(content)) if document is not None]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise InputError(f"{source}, line {mark.line + 1}: {_explain(error)}") from error
    except (YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source} cannot be read as YAML: {reason}. Save it as plain UTF-8 text.") from error


def dump_documents(*documents: Any) -> str:
    yaml = _yaml()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump_all(documents, text)
    return text.getvalue()


class _DatesAsText(SafeConstructor):
    """A folder or a label may be called 2024-01-31."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _DatesAsText
    yaml.max_depth = MAX_DEPTH
    return yaml


def _explain(error: MarkedYAMLError) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "a tab is not allowed here. Use spaces."
    if "depth" in problem:
        return f"values are nested more than {MAX_DEPTH} deep, the limit."
    return f"{problem.split(' with value')[0]}."


def _check_expanded_size(root: Node, source: str) -> None:
    """Aliases let a few lines stand for billions of values, or for a cycle."""
    pending = [(root, 1)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{source}: its aliases nest values more than {MAX_DEPTH} deep, the limit.")
        if not isinstance(node, ScalarNode):
            children = [child for pair in node.value for child in pair] if isinstance(node, MappingNode) else node.value
            pending += [(child, depth + 1) for child in children]
    raise InputError(f"{source} expands to more than {MAX_VALUES:,} values, the limit. Use fewer aliases.")
