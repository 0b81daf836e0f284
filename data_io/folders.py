"""Output folders that appear whole or not at all."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError, listing

MARKER_FILE = ".histotune"
"""In a folder that a command may write again: what the folder is for, and the files that it was given."""


def require_unused(out: Path, purpose: str | None = None, option: str = "--out") -> None:
    """With a `purpose`, a folder that was made for it may be there, unless the user has added to it."""
    if not os.path.lexists(out):
        return
    made = None if purpose is None or out.is_symlink() else marked_files(out, purpose)
    if made is None:
        raise InputError(f"{out} already exists, and is never overwritten. Remove it or give another {option}.")
    if added := sorted(set(_files(out)) - set(made)):
        raise InputError(
            f"{out} holds files that histotune did not write ({listing(added, 3)}), so it is not replaced. "
            f"Move them, or give another {option}."
        )


def mark(folder: Path, purpose: str) -> None:
    (folder / MARKER_FILE).write_text(json.dumps({purpose: _files(folder)}), encoding="utf-8")


def marked_files(folder: Path, purpose: str) -> list[str] | None:
    """None unless the folder was made for this purpose."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads((folder / MARKER_FILE).read_bytes())[purpose])
    return None


@contextmanager
def new_folder(out: Path, purpose: str | None = None, option: str = "--out") -> Iterator[Path]:
    """Yield a hidden folder that becomes `out` if the block succeeds, and is removed if it does not.

    With a `purpose`, it replaces a folder that was made for the same one.
    """
    require_unused(out, purpose, option)
    # Missing parents are made last, so that a failure leaves nothing behind.
    nearest = next(parent for parent in out.absolute().parents if parent.exists())
    draft = nearest / f".{out.name}.{secrets.token_hex(4)}.partial"
    earlier = draft.with_suffix(".replaced")
    try:
        draft.mkdir()
        yield draft
        if purpose:
            mark(draft, purpose)
        for path in (*draft.rglob("*"), draft):
            sync(path)
        out.parent.mkdir(parents=True, exist_ok=True)
        require_unused(out, purpose, option)
        if out.exists():
            out.rename(earlier)
        draft.rename(out)
        sync(out.parent)
        shutil.rmtree(earlier, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error}. Make room, or give another {option}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _files(folder: Path) -> list[str]:
    """File browsers leave files of their own in a folder of pictures."""
    ignored = (MARKER_FILE, ".DS_Store", "Thumbs.db")
    paths = (path for path in folder.rglob("*") if not path.is_dir() and path.name not in ignored)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
