"""Commands that make and read searches."""

import signal
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from .. import search as api
from ..search import cluster as remote
from .options import (
    Address,
    AsJson,
    Cpus,
    Gpus,
    Local,
    OnCluster,
    OwnCode,
    Parallel,
    Port,
    RunFolder,
    TargetClasses,
    TargetColumn,
    TrackingUri,
    refuse_beside_cluster,
)
from .printing import LEADERS, print_dry_run, print_json, print_next, print_status, print_table, show_update
from .progress import Meter


def _time_span(text: str) -> timedelta:
    from pytimeparse2 import parse

    seconds = parse(text) if text.strip()[-1:].isalpha() else None
    if not isinstance(seconds, int | float) or seconds <= 0:
        raise BadParameter(f"{text!r} is not a length of time with a unit, such as 90s, 30m or 1h30m.")
    return timedelta(seconds=seconds)


def demo(
    out: Annotated[Path, Option(help="The folder to work in.")] = Path("histotune-demo"),
    task: Literal["mil", "multiscale"] = "mil",
    local: Local = False,
) -> None:
    """Ingest, search and export a synthetic cohort. Downloads nothing."""
    print(f"A demo on synthetic data, in {out}. Its scores say nothing about real patients.", flush=True)
    with Meter("trials") as meter:
        result, best = api.demo(out, task, local=local, on_update=partial(show_update, meter))
    print_status(result, LEADERS)
    print(f"\nThe winner's config is in {best}.")
    print_next("rerun", best, "--out", out / f"final-{task}")


def spaces(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the bundled spaces, or print one to edit."""
    from ..spaces import bundled_spaces, bundled_text

    if name:
        print(bundled_text(name), end="")
    else:
        print_table(list(bundled_spaces().items()))
        print_next("search", "NAME", "--data", "DATASET", "--out", "RUN")


def reference(
    schema: Annotated[bool, Option("--schema", help="Print the JSON Schema for editors instead.")] = False,
    code: OwnCode = None,
) -> None:
    """Print every key of a space file, with its default and its meaning."""
    from ..spaces import json_schema, parameter_reference

    if schema:
        print_json(json_schema())
    else:
        print(parameter_reference(), end="")


def search(
    space: Annotated[str, Argument(metavar="SPACE", help="A space file, or the name of a bundled space.")],
    data: Annotated[list[Path], Option(help="The dataset. Repeat it to choose among datasets of the same slides.")],
    out: Annotated[Path, Option(help="The run folder. Repeat the command to resume.")],
    target: TargetColumn = None,
    classes: TargetClasses = None,
    trials: Annotated[int | None, Option(help="How many trials in all. A larger number extends the run.")] = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The positive one of two classes.")] = None,
    time_budget: Annotated[
        timedelta | None, Option(parser=_time_span, metavar="2h", help="Stop after this long.")
    ] = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY.PATH=VALUE", help="Change the space.")] = None,
    code: OwnCode = None,
    parallel: Parallel = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    cluster: OnCluster = None,
    address: Address = None,
    local: Local = False,
    tracking_uri: TrackingUri = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check everything and print the plan.")] = False,
) -> None:
    """Search a space on a dataset."""
    shared = {
        "trials": trials,
        "target": target,
        "classes": classes,
        "positive": positive,
        "overrides": overrides or (),
        "parallel": parallel,
        "cpus": cpus,
        "gpus": gpus,
        "tracking_uri": tracking_uri,
    }
    if dry_run:
        print_dry_run(api.dry_run(space, data, out, **shared, local=local))
        return
    shared["time_budget"] = time_budget
    if cluster:
        refuse_beside_cluster(address, local)
        result = remote.search(cluster, space, data, out, **shared, on_line=partial(print, flush=True))
    else:
        with Meter("trials") as meter:
            result = api.search(
                space, data, out, **shared, address=address, local=local, on_update=partial(show_update, meter)
            )
        print_status(result, LEADERS)
    if result.best:
        print_next("export", out, "--out", "best.yaml")


def status(
    run: RunFolder,
    as_json: AsJson = False,
    top: Annotated[int, Option(min=1, help="How many trials to list.")] = LEADERS,
) -> None:
    """Show a search's best trials and its verdict, also while it runs."""
    result = api.status(run)
    if as_json:
        print_json(result.as_json())
        return
    print_status(result, top)
    if result.best:
        print_next("export", run, "--out", "best.yaml")


def ui(
    runs: Annotated[Path, Argument(metavar="[RUNS]", help="A run, or the folder of your runs.")] = Path("runs"),
    port: Port = 5000,
) -> None:
    """Compare trials in MLflow, served to this machine only."""
    with api.ui(runs, port) as address:
        print(f"MLflow is at {address}. Ctrl-C stops it.", flush=True)
        signal.pause()


def export(
    run: RunFolder,
    out: Annotated[Path, Option(help="The YAML file to write.")],
    trial: Annotated[int | None, Option(help="This trial instead of the winner.")] = None,
    top: Annotated[int | None, Option(help="The best K trials, in one file.", metavar="K")] = None,
) -> None:
    """Write the winner's config as a file."""
    from ..search.record.read import CODE_FOLDER, Run

    chosen = api.export(run, out, trial=trial, top=top)
    print(f"Wrote trial {', '.join(str(one.number) for one in chosen)} to {out}.")
    final = f"final-{run.resolve().name}" if Path("final").exists() else "final"
    print_next("rerun", out, "--out", final, code=[run / CODE_FOLDER / name for name in Run(run).description.code])
