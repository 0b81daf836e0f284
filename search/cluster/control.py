"""Looking at a cluster, fetching from it and stopping it, from the laptop."""

import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...data_io.errors import InputError
from ..compute.ray.private import RAY_MODULE
from ..errors import SearchFailed
from ..record.read import RUN_FILE, Run
from ..record.status import Status, status
from ..tracking.ui import HOST, require_free
from .hosts import WORK, Cluster


@dataclass(frozen=True)
class NodeCount:
    nodes: list[dict[str, Any]]
    """Each live node's `address` and Ray resources."""
    missing: list[str]
    """Workers that the file names and that are not up."""

    def __str__(self) -> str:
        cores, gpus = (sum(node.get(name, 0) for node in self.nodes) for name in ("CPU", "GPU"))
        missing = f" Not up: {', '.join(self.missing)}." if self.missing else ""
        return f"Nodes up: {len(self.nodes)}, with {cores:g} cores and {gpus:g} GPUs.{missing}"


def nodes(cluster: Path | str, wait_seconds: float = 0) -> NodeCount:
    """Count the nodes, waiting for missing ones: `ray up` returns before the workers have started."""
    hosts, deadline = Cluster(cluster), time.monotonic() + wait_seconds
    while (
        node_count := NodeCount(**hosts.ask("node_count", workers=hosts.fixed_workers))
    ).missing and time.monotonic() < deadline:
        time.sleep(5)
    return node_count


def fetch(cluster: Path | str | Cluster, run: Path | str) -> Status:
    """Copy the head's run of that name to `run`, also while it goes on. Replaces only an earlier state of it."""
    hosts, out = cluster if isinstance(cluster, Cluster) else Cluster(cluster), Path(run).resolve()
    earlier = local_run(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        fresh = Path(scratch, out.name)
        hosts.download(hosts.ask("snapshot", name=remote_name(out)), fresh)
        if earlier is None:
            fresh.rename(out)
        else:
            _update(earlier, Run(fresh))
    return status(out)


def stop(cluster: Path | str, run: Path | str) -> bool:
    """Stop a search, which stays resumable. False if it was not running."""
    return Cluster(cluster).ask("stop", name=remote_name(Path(run).resolve()))


@contextmanager
def ui(cluster: Path | str, port: int = 5000) -> Iterator[str]:
    """The head's MLflow, through a tunnel, for the length of the block. Gives its address."""
    require_free(port)
    command = shlex.join(["histotune/venv/bin/histotune", "ui", f"{WORK}/runs", "--port", str(port)])
    address, lines = f"http://{HOST}:{port}", []
    with Cluster(cluster).start(command, port=port) as process:
        for line in process.stdout or ():
            if address in line:
                yield address
                return
            lines.append(line)
    raise SearchFailed(f"MLflow did not start on the head:\n{''.join(lines[-5:])}".strip())


def down(cluster: Path | str) -> list[str]:
    """Stop Ray on every host, and end cloud nodes with their disks. Returns the workers that did not answer."""
    hosts = Cluster(cluster)
    # `ray down` alone would leave fixed workers running.
    silent = hosts.ask("down") if hosts.config["provider"]["type"] == "local" else []
    ray_down = [sys.executable, "-m", RAY_MODULE, "down", "--yes", str(hosts.file)]
    done = subprocess.run(ray_down, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise SearchFailed(f"`ray down` failed:\n{done.stdout}{done.stderr}")
    return silent


def remote_name(path: Path) -> str:
    """Older rsyncs hand a remote path to the shell."""
    if not re.fullmatch(r"\w[\w.+-]*", path.name):
        raise InputError(f"On a cluster, the folder {path.name!r} needs a name of letters, digits, and . _ + - only.")
    return path.name


def local_run(out: Path) -> Run | None:
    if (out / RUN_FILE).exists():
        return Run(out)
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists and is not a run. Choose another folder.")
    return None


def _update(earlier: Run, fresh: Run) -> None:
    """File by file, so that the user's own files stay, and in the order that keeps the record whole."""
    if earlier.description.key != fresh.description.key:
        raise InputError(f"{earlier.path} is another search than the head's of that name. Move it aside first.")
    theirs = fresh.trials()
    if any(trial.state != "running" and [trial] != theirs[trial.number :][:1] for trial in earlier.trials()):
        raise InputError(f"{earlier.path} has trials that the head's run lacks. Move it aside first.")
    files = (path for path in fresh.path.rglob("*") if path.is_file())
    for path in sorted(files, key=lambda path: (path.suffix == ".json", path.suffix == ".db")):
        target = earlier.path / path.relative_to(fresh.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
