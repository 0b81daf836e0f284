"""A small process that cleans up after an embedded Ray session, even if its driver is killed.

Ray's agents and busy workers outlive their node by minutes. This waits until the driver writes a line or
dies, then ends whatever is left of that one session and removes its folder.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def reaped_afterwards(session_folder: str) -> Iterator[None]:
    # In a session of its own, Ctrl-C does not reach it.
    reaper = subprocess.Popen(
        [sys.executable, "-P", __file__, session_folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        reaper.communicate(b"\n")


def _belongs_to(process: psutil.Process, session_folder: str) -> bool:
    """Ray's processes get the folder as an argument. Those that rename themselves still log to it."""
    with suppress(psutil.Error):
        arguments = process.cmdline()
        if arguments[:1] and arguments[0].startswith("ray::"):
            return any(session_folder in file.path for file in process.open_files())
        return any("/ray/" in part for part in arguments[:3]) and any(session_folder in part for part in arguments)
    return False


def _reap(session_folder: str) -> None:
    # A second round catches a worker that was being started during the first.
    for _ in range(2):
        left = [one for one in psutil.process_iter() if one != psutil.Process() and _belongs_to(one, session_folder)]
        for process in left:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(session_folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.readline()
    _reap(sys.argv[1])
