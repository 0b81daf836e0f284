"""Writes that leave the old file or the new one, whenever the process dies."""

import json
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from .errors import InputError
from .table_file import table_bytes


def write_bytes(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=2, allow_nan=False).encode())


def write_table(path: Path, table: pa.Table) -> None:
    write_bytes(path, table_bytes(table))


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > newest
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or histotune did not write it. Check the folder's name.") from error
    if is_newer:
        raise InputError(
            f"{path} has format version {content['format_version']}, and this histotune reads up to {newest}. "
            "Upgrade histotune."
        )
    return content
