"""Users' own networks and augmentations. A file runs only when it is given to `load_code`, never because of a name."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import xxhash

from ..data_io.errors import InputError
from ..models.config import Config
from ..models.mil.extension import recipe_with
from ..models.mil.network import NetworkConfig
from ..models.mil.plan import Augmentation
from ..models.task import Recipe
from .tasks import TASKS


@dataclass(frozen=True)
class Code:
    """One file, whole, so that it can travel to other nodes."""

    name: str
    source: bytes

    @property
    def hash(self) -> str:
        # Git and editors change line ends.
        return xxhash.xxh3_64_hexdigest(b"\n".join(self.source.splitlines()))


_loaded: dict[Code, list[type[Config]]] = {}


def load_code(*files: Path | str) -> None:
    """Run Python files, so that spaces and models in this process can name the components that they define.

    A file replaces an earlier one of the same name.
    """
    try:
        run_code([Code(Path(file).name, Path(file).read_bytes()) for file in files])
    except OSError as error:
        raise InputError(f"--code {error.filename} cannot be read: {error.strerror}.") from error


def run_code(files: Sequence[Code]) -> None:
    if all(code in _loaded for code in files):
        return
    names = [code.name for code in set(files)]
    if len(set(names)) < len(names):
        raise InputError(f"Two of the --code files ({', '.join(sorted(names))}) have one name. Rename one.")
    loaded = {code: components for code, components in _loaded.items() if code.name not in names}
    loaded |= {code: _loaded.get(code) or _components(code) for code in files}
    recipe = recipe_with([component for components in loaded.values() for component in components])
    TASKS["mil"] = replace(TASKS["mil"], recipe=recipe)
    _loaded.clear()
    _loaded.update(loaded)


def code_of(recipes: Iterable[Recipe]) -> tuple[Code, ...]:
    """The files that these recipes use."""
    parts = (value if isinstance(value, tuple) else (value,) for recipe in recipes for _, value in recipe)
    used = {type(component) for part in parts for component in part}
    return tuple(code for code, components in _loaded.items() if used.intersection(components))


def code_hashes(files: Iterable[Code]) -> dict[str, str]:
    return {code.name: code.hash for code in files}


def require_code(hashes: Mapping[str, str], copies: Path) -> None:
    """Weights would load into a changed network of the same shape, and give other predictions."""
    if wrong := [name for name, wanted in hashes.items() if wanted not in {code.hash for code in _loaded}]:
        raise InputError(
            *(
                f"The model needs {name} as it was in training. If you trust its copy, add --code {copies / name}"
                for name in wrong
            )
        )


def keep_code(folder: Path, files: Iterable[Code]) -> None:
    for code in files:
        folder.mkdir(exist_ok=True)
        (folder / code.name).write_bytes(code.source)


def _components(code: Code) -> list[type[Config]]:
    module = ModuleType(f"histotune_code_{code.hash}")
    module.__file__ = f"{module.__name__}/{code.name}"
    sys.modules[module.__name__] = module
    # Tracebacks and attribute docstrings need the source, and on a worker there is no file.
    linecache.cache[module.__file__] = (lambda: code.source.decode("utf-8-sig", "replace"),)
    try:
        exec(compile(code.source, module.__file__, "exec"), vars(module))
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module.__file__
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{code.name}{place}: {type(error).__name__}: {error}") from error
    own = [value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__]
    found = [one for one in own if issubclass(one, NetworkConfig | Augmentation) and not inspect.isabstract(one)]
    if not found:
        raise InputError(f"{code.name} defines no network or augmentation. docs/extending.md shows both.")
    return list(dict.fromkeys(found))
