"""Output folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


def require_unused(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} already exists, and is never overwritten. Remove it or give another --out.")


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a hidden folder that becomes `out` if the block succeeds, and is removed if it does not."""
    require_unused(out)
    # Missing parents are made last, so that a failure leaves nothing behind.
    nearest = next(parent for parent in out.absolute().parents if parent.exists())
    draft = nearest / f".{out.name}.{secrets.token_hex(4)}.partial"
    try:
        draft.mkdir()
        yield draft
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        out.parent.mkdir(parents=True, exist_ok=True)
        require_unused(out)
        draft.rename(out)
        _sync(out.parent)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error}. Make room, or give another --out.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
