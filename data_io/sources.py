"""Finding the files of a cohort, and giving each its id."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .coordinates import Coordinates
from .errors import InputError, listing
from .ids import bare_id
from .import_log import ImportLog

BAG_SUFFIXES = (".h5", ".hdf5", ".pt", ".pth", ".npy")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_UNDECODED_BYTE = re.compile(r"[\udc80-\udcff]")


class BadFileError(Exception):
    """A file that cannot be an item. The message continues a sentence that starts with its name."""


@contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (BadFileError, InputError, MemoryError):
        raise
    except Exception as error:  # Each decoder has its own ways to fail on a broken file.
        cause = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise BadFileError(f"cannot be read, and may be truncated ({cause})") from error


@dataclass(frozen=True)
class Content:
    """What a file holds. `remarks` continue a sentence about the items to which they apply."""

    array: NDArray[Any]
    coordinates: Coordinates | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """An item before it is read. `path` lies below the source folder and has no suffix."""

    id: str
    path: str
    place: str
    read: Callable[..., Content]
    stamp: str | None = None
    """Its file's size and time of change. While these stay, what was stored of it need not be read again."""
    twins: tuple[str, ...] = ()
    """Other files with its id. They are a problem only if the item is wanted."""

    @property
    def file_bytes(self) -> int:
        """0 if it has no file of its own."""
        with suppress(OSError):
            return os.stat(self.place).st_size  # noqa: PTH116
        return 0

    @property
    def folders(self) -> list[str]:
        return self.path.split("/")[:-1]


def find_bags(source: Path, read: Callable[..., Content], tables: Collection[object] = ()) -> list[Source]:
    """The feature files at or below `source`. `tables` are known not to be bags."""
    found = find_files(source, (*BAG_SUFFIXES, ".csv"), "feature files")
    files = _without_clam_twins([path for path in found if path.suffix.lower() in BAG_SUFFIXES])
    if not files:
        # DSMIL keeps lists of its bags beside the class folders.
        excluded = {path.resolve() for path in tables if isinstance(path, Path)}
        found = [path for path in found if path.resolve() not in excluded]
        files = [path for path in found if path.parent != source] or found
    if not files:
        raise InputError(f"{source} holds tables but no feature files ({listing(BAG_SUFFIXES)}).")
    return as_sources(source, files, [bare_id(path.name) for path in files], read)


def find_images(source: Path, read: Callable[..., Content], *, paths_as_ids: bool = False) -> list[Source]:
    """The images at or below `source`. Where names repeat between folders, ids are paths."""
    files = find_files(source, IMAGE_SUFFIXES, "images")
    ids = [bare_id(path.name) for path in files]
    if paths_as_ids or max(Counter(ids).values()) > 1:
        ids = [relative_path(source, path) for path in files]
    return as_sources(source, files, ids, read)


def as_sources(root: Path, files: list[Path], ids: list[str], read: Callable[..., Content]) -> list[Source]:
    by_id: dict[str, list[Path]] = defaultdict(list)
    for item, path in zip(ids, files, strict=True):
        by_id[item].append(path)
    return [
        Source(item, relative_path(root, path), str(path), partial(read, path), _stamp(path), tuple(map(str, twins)))
        for item, (path, *twins) in sorted(by_id.items())
    ]


def require_one_file_each(sources: Iterable[Source], log: ImportLog) -> None:
    if clashes := [" and ".join([source.place, *source.twins]) for source in sources if source.twins]:
        log.problems.append(
            f"Several files have one id: {listing(clashes, 5)}. Remove the extra files, or give the one "
            "subfolder that you mean."
        )


def _stamp(path: Path) -> str | None:
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_size}:{status.st_mtime_ns}"
    return None


def relative_path(root: Path, path: Path) -> str:
    return bare_id("/".join(path.parts[len(root.parts) :]) or path.name)


def _without_clam_twins(files: list[Path]) -> list[Path]:
    """CLAM writes each slide to up to three folders. Its h5 file has both features and coordinates."""
    folders = ("h5_files", "pt_files", "patches")
    best: dict[object, Path] = {}
    for path in sorted(files, key=lambda path: path.parent.name in folders and folders.index(path.parent.name)):
        best.setdefault((path.parent.parent, path.stem) if path.parent.name in folders else path, path)
    return sorted(best.values())


def find_files(source: Path, suffixes: tuple[str, ...], noun: str) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give the folder that holds the {noun}.")
    paths = _walk(source, frozenset()) if source.is_dir() else [source]
    files = sorted(path for path in paths if path.suffix.lower() in suffixes)
    if not files:
        raise InputError(f"{source} holds no {noun} ({listing(suffixes)}). Give the folder that does.")
    if garbled := [ascii(str(path)) for path in files if _UNDECODED_BYTE.search(str(path))]:
        raise InputError(
            f"These file names are not text in this locale: {listing(garbled)}. Rename them, or set LANG=C.UTF-8."
        )
    return files


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Cohorts are often assembled from links, so these are followed, though not in circles."""
    if (real := folder.resolve()) in ancestors:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from error
    for entry in entries:
        yield from _walk(Path(entry), ancestors | {real}) if entry.is_dir() else [Path(entry)]
