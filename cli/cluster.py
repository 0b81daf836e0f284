"""Commands for a cluster that `ray up` started. `search` and `rerun` reach one with --cluster."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from ..search import cluster as api
from .options import Port, RunFolder
from .printing import LEADERS, print_next, print_status, print_table

cluster = Typer(help="Look after a cluster that `ray up` started.", no_args_is_help=True, rich_markup_mode=None)

ClusterFile = Annotated[Path, Argument(metavar="CLUSTER", help="The file that was given to `ray up`.")]


@cluster.command()
def nodes(
    file: ClusterFile, wait: Annotated[int, Option(metavar="SECONDS", help="Wait this long for workers.")] = 0
) -> None:
    """List the nodes that are up. Exits with 1 if a worker is missing."""
    node_count = api.nodes(file, wait)
    rows = [[node["address"], f"{node.get('CPU', 0):g}", f"{node.get('GPU', 0):g}"] for node in node_count.nodes]
    print_table([["node", "cores", "GPUs"], *sorted(rows)])
    print(node_count)
    if node_count.missing:
        print("A worker's first installation takes minutes. The head logs it in /tmp/ray/session_latest/logs/monitor.*")
        raise Exit(1)
    print_next("search", "SPACE", "--data", "DATASET", "--out", "RUN", "--cluster", file)


@cluster.command()
def fetch(file: ClusterFile, run: RunFolder) -> None:
    """Copy a search from the head as it stands now, and show it."""
    result = api.fetch(file, run)
    print_status(result, LEADERS)
    if result.best:
        print_next("export", run, "--out", "best.yaml")


@cluster.command()
def ui(file: ClusterFile, port: Port = 5000) -> None:
    """Open the head's MLflow through a tunnel."""
    with api.ui(file, port) as address:
        print(f"The head's MLflow is at {address}. Ctrl-C closes the tunnel.", flush=True)
        signal.pause()


@cluster.command()
def stop(file: ClusterFile, run: RunFolder) -> None:
    """Stop a search. Repeating its command resumes it."""
    print(f"Stopped {run.name}." if api.stop(file, run) else f"{run.name} is not running.")


@cluster.command()
def down(file: ClusterFile) -> None:
    """Stop the head and the workers. Cloud nodes lose their disks, so fetch your runs first."""
    silent = api.down(file)
    print("The cluster is down." + (f" These workers did not answer: {', '.join(silent)}." if silent else ""))
