"""A name for the installed code. Two installs from git can share a version number and still differ."""

from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import xxhash


@cache
def build_id() -> str:
    digest = xxhash.xxh32()
    for package in ("data_io", "models", "spaces", "search"):
        for source in sorted(Path(str(files(f"histotune.{package}"))).rglob("*.py")):
            digest.update(source.read_bytes())
    return f"{version('histotune')}+{digest.hexdigest()}"
