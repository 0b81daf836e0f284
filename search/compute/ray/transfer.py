"""Files that workers need: used in place where a node sees them, else copied once through Ray's object store."""

import shutil
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path
from typing import Any, Self, override

import xxhash
from filelock import FileLock

from ....data_io.versions import lasting_files
from ..assignment import SharedPath
from .nodes import on_node

COPIES_FOLDER = "~/.cache/histotune/copies"
_PIECE_BYTES = 32 * 2**20
_PIECES_IN_FLIGHT = 3


@dataclass(frozen=True)
class _File:
    path: Path
    size: int
    modified: int

    @staticmethod
    def at(path: Path) -> "_File":
        status = path.stat()
        return _File(path, status.st_size, int(status.st_mtime))


@dataclass(frozen=True)
class TransferredPath(SharedPath):
    """A file, or a dataset's folder, on the driver's node, with what another node needs to recognise or fetch it."""

    files: tuple[_File, ...]
    hashes: tuple[str, ...]
    home_node: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """Needs a Ray session."""
        import ray

        paths = lasting_files(path) if path.is_dir() else [path]
        files = tuple(map(_File.at, paths))
        return cls(path, files, tuple(map(_hash, files)), ray.get_runtime_context().get_node_id())

    @override
    def here(self) -> Path:
        if all(file.path.is_file() and _File.at(file.path) == file for file in self.files):
            return self.path
        copies = Path(COPIES_FOLDER).expanduser()
        copies.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = copies / xxhash.xxh3_128_hexdigest(repr([self.path.name, self.hashes]).encode())
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                self._copy_to(folder)
        return folder / self.path.name

    def _copy_to(self, folder: Path) -> None:
        draft = folder.with_suffix(".partial")
        try:
            for file, expected in zip(self.files, self.hashes, strict=True):
                copy = draft / file.path.relative_to(self.path.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                # The copy of an earlier version of a dataset has most of its files.
                earlier = (
                    one
                    for one in folder.parent.glob(f"{'?' * len(folder.name)}/*/{file.path.name}")
                    if one.stat().st_size == file.size
                )
                if twin := next((one for one in earlier if _hash(_File.at(one)) == expected), None):
                    copy.hardlink_to(twin)
                    continue
                with copy.open("wb") as sink:
                    sink.writelines(self._pieces(file))
                if _hash(_File.at(copy)) != expected:
                    raise OSError(f"the copy of {file.path} does not match its hash")
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _pieces(self, file: _File) -> Iterator[bytes]:
        """A few at a time, so that neither node ever holds the whole file."""
        import ray

        read = ray.remote(num_cpus=0, scheduling_strategy=on_node(self.home_node))(_piece_reader())
        asked: deque[Any] = deque()
        for start in range(0, file.size, _PIECE_BYTES):
            asked.append(read.remote(str(file.path), start, _PIECE_BYTES))
            if len(asked) == _PIECES_IN_FLIGHT:
                yield ray.get(asked.popleft())
        while asked:
            yield ray.get(asked.popleft())


def _piece_reader() -> Any:
    # A nested function is sent whole, so its worker need not import this package, and torch with it.
    def read(path: str, start: int, size: int) -> bytes:
        with Path(path).open("rb") as file:
            file.seek(start)
            return file.read(size)

    return read


@lru_cache(maxsize=256)
def _hash(file: _File) -> str:
    with file.path.open("rb") as content:
        return file_digest(content, xxhash.xxh3_128).hexdigest()  # pyright: ignore[reportArgumentType]
