"""MLflow's UI for the store beside some runs. It has no authentication, so it listens on loopback only."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ...data_io.errors import InputError
from ...data_io.sqlite_files import sqlite_uri
from ..privacy import keep_private
from ..record.read import RUN_FILE
from .store import DATABASE_FILE

HOST = "127.0.0.1"
_SERVER_SETTINGS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


@contextmanager
def ui(runs: Path | str = "runs", port: int = 5000) -> Iterator[str]:
    """Serve the UI for the length of the block, and give its address. `runs` is a run or the folder above."""
    folder = Path(runs).resolve()
    folder = folder.parent if (folder / RUN_FILE).exists() else folder
    if not (folder / DATABASE_FILE).exists():
        raise InputError(f"{folder} has no {DATABASE_FILE}. Give a run, or the folder that holds your runs.")
    require_free(port)
    keep_private()
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", sqlite_uri(folder / DATABASE_FILE), "--no-serve-artifacts"]
    log_path = folder / "mlflow-ui.log"
    with log_path.open("wb") as log:
        server = psutil.Popen(
            command, cwd=folder, env=os.environ | _SERVER_SETTINGS, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise InputError(f"MLflow's server did not start. See {log_path}.")
            time.sleep(0.2)
        yield f"http://{HOST}:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.send_signal(signal.SIGTERM)
        server.wait()


def require_free(port: int) -> None:
    if _answers(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
