"""The head's side of the cluster commands. `Cluster.ask` calls these over ssh, and they use Ray's job service."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from socket import gethostbyname
from typing import Any

from ...data_io.atomic_files import write_json
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ..compute.ray.private import RAY_MODULE
from ..errors import SearchFailed
from ..privacy import keep_private
from ..record.read import LOCK_FILE, RUN_FILE, STUDY_FILE
from .hosts import MARK, PYTHON, WORK, Cluster

ORIGINS_FILE = "origins.json"
"""In a command's folder: where each uploaded dataset lies on the laptop."""
_DASHBOARD = "http://127.0.0.1:8265"


def node_count(workers: list[str]) -> dict[str, Any]:
    """The live nodes, and the missing `workers`, whose names only the head may be able to resolve."""
    from ray.util.state import list_nodes

    _jobs()
    alive: list[Any] = list_nodes(_DASHBOARD, filters=[("state", "=", "ALIVE")], limit=10_000)

    def is_up(host: str) -> bool:
        with suppress(OSError):
            return gethostbyname(host) in {node.node_ip for node in alive}
        return False

    nodes = [{"address": node.node_ip} | node.resources_total for node in alive]
    return {"nodes": nodes, "missing": [host for host in workers if not is_up(host)]}


def prepare(name: str, folders: list[str], datasets: dict[str, str], workers: list[str]) -> dict[str, Any]:
    """Make `folders`, and say what the head has under this name, and which of these paths hold these fingerprints."""
    for folder in folders:
        Path(folder).mkdir(parents=True, exist_ok=True)
    run = Path(WORK, "runs", name, RUN_FILE)
    about = json.loads(run.read_bytes()) if run.exists() else {}
    shared = []
    for path, fingerprint in datasets.items():
        with suppress(InputError, OSError):
            if Dataset(path).fingerprint == fingerprint:
                shared.append(path)
    found = {"job": _running(name), "exists": run.parent.exists(), "shared": shared, "node_count": node_count(workers)}
    return found | {key: about.get(key) for key in ("key", "fingerprint")}


def submit(name: str, words: list[str], variables: dict[str, str]) -> str:
    command = ["env", *(f"{key}={value}" for key, value in variables.items()), "../venv/bin/histotune", *words]
    entrypoint = f"cd {shlex.quote(str(Path(WORK).absolute()))} && exec {shlex.join(command)}"
    return _jobs().submit_job(entrypoint=entrypoint, metadata={"histotune": name})


def follow(job: str) -> int | None:
    """Pass on the job's lines until it ends. Returns its exit code, if it has one."""
    client, sent = _jobs(), 0
    while True:
        info = client.get_job_info(job)
        lines = client.get_job_logs(job).split("\n")[:-1]
        for line in lines[sent:]:
            _send("line", line)
        sent = len(lines)
        if info.status.is_terminal():
            return info.driver_exit_code
        time.sleep(1)


def stop(name: str) -> bool:
    job = _running(name)
    return job is not None and _jobs().stop_job(job)


def snapshot(name: str) -> str:
    """A copy of the run that is whole even while it is written: the studies first, then all that they name."""
    run, order = Path(WORK, "runs", name), Path(WORK, "orders", name)
    if not (run / RUN_FILE).exists():
        raise SearchFailed(f"The head has no run called {name}.")
    copy = Path(WORK, "snapshots", name)
    shutil.rmtree(copy, ignore_errors=True)
    for study in run.rglob(STUDY_FILE):
        target = copy / study.relative_to(run)
        target.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(study, timeout=60)) as source, closing(sqlite3.connect(target)) as sink:
            source.backup(sink)
    unwanted = shutil.ignore_patterns(f"{STUDY_FILE}*", LOCK_FILE, "*.partial")
    shutil.copytree(run, copy, ignore=unwanted, copy_function=os.link, dirs_exist_ok=True)
    if (order / ORIGINS_FILE).exists():
        origins = {
            str(Path(key).resolve()): path for key, path in json.loads((order / ORIGINS_FILE).read_bytes()).items()
        }
        about = json.loads((copy / RUN_FILE).read_bytes())
        about["dataset"] = origins.get(about["dataset"], about["dataset"])
        for entry in about["datasets"].values():
            entry["path"] = origins.get(entry["path"], entry["path"])
        write_json(copy / RUN_FILE, about)
    return str(copy)


def down() -> list[str]:
    """Stop Ray here first, or its autoscaler would start the workers again. Returns those that did not answer."""
    cluster, stop_ray = Cluster("ray_bootstrap_config.yaml"), [PYTHON, "-m", RAY_MODULE, "stop", "--force"]
    subprocess.run(stop_ray, check=True, capture_output=True)

    def stops(host: str) -> bool:
        with cluster.start(shlex.join(stop_ray), host=host) as process:
            process.stdout.read()  # pyright: ignore[reportOptionalMemberAccess]
            return process.wait() == 0

    with ThreadPoolExecutor(32) as threads:
        stopped = list(threads.map(stops, cluster.fixed_workers))
    return [host for host, done in zip(cluster.fixed_workers, stopped, strict=True) if not done]


def _jobs() -> Any:
    from ray.job_submission import JobSubmissionClient

    with suppress(ConnectionError):
        return JobSubmissionClient(_DASHBOARD)
    raise SearchFailed("Ray is not running on the head. Start it with `ray up`, then repeat the command.")


def _running(name: str) -> str | None:
    jobs = (job for job in _jobs().list_jobs() if (job.metadata or {}).get("histotune") == name)
    return next((job.submission_id for job in jobs if not job.status.is_terminal()), None)


def _send(kind: str, content: Any) -> None:
    print(MARK + json.dumps([kind, content]), file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    keep_private()
    os.environ["RAY_AUTH_MODE"] = "token"
    functions = {
        function.__name__: function for function in (node_count, prepare, submit, follow, stop, snapshot, down)
    }
    try:
        _send("result", functions[sys.argv[1]](**json.loads(sys.argv[2])))
    except SearchFailed as error:
        _send("error", str(error))
