"""Keeping freed tensors in the process.

glibc returns each large tensor to the kernel, and every step then faults the same pages in again.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_MODERATE = {_MMAP_THRESHOLD: 32 * 2**20, _TRIM_THRESHOLD: 256 * 2**20, _MMAP_MAX: 65536}
_KEEP_EVERYTHING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}


def keep_freed_memory() -> None:
    """From now on, keep enough for a bag's temporaries."""
    _set_options(_MODERATE)


@contextmanager
def memory_reused() -> Iterator[None]:
    """Within it, keep all that is freed, as a CNN's activations need. Afterwards, that goes back to the system."""
    _set_options(_KEEP_EVERYTHING)
    try:
        yield
    finally:
        keep_freed_memory()
        if libc := _glibc():
            libc.malloc_trim(0)


def _set_options(options: dict[int, int]) -> None:
    if libc := _glibc():
        for option, value in options.items():
            libc.mallopt(option, value)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
