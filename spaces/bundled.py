"""The spaces that ship with histotune."""

from pathlib import Path

from ..data_io.errors import InputError

_FOLDER = Path(__file__).parent


def bundled_spaces() -> dict[str, str]:
    """Each bundled space's name and summary, which is its first line."""
    names = sorted(path.stem for path in _FOLDER.glob("*.yaml"))
    return {name: bundled_text(name).splitlines()[0].removeprefix("# ") for name in names}


def bundled_path(name: str) -> Path:
    paths = {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}
    if name.lower() not in paths:
        raise InputError(f"{name!r} is neither a space file nor a bundled space. Bundled: {', '.join(paths)}.")
    return paths[name.lower()]


def bundled_text(name: str) -> str:
    return bundled_path(name).read_text(encoding="utf-8")
