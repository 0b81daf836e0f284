"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

AsJson = Annotated[bool, Option("--json", help="Print only JSON.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The --out folder of a search.")]
FinalFolder = Annotated[Path, Argument(metavar="FINAL", help="The --out folder of a rerun.")]
Address = Annotated[str | None, Option(help="A Ray cluster, or `auto`. By default Ray runs on this machine.")]
Local = Annotated[bool, Option("--local", help="Work in this process, one job at a time and without Ray.")]
TrackingUri = Annotated[str | None, Option(help="An MLflow server. By default mlflow.db beside the run.")]
OnCluster = Annotated[
    Path | None, Option("--cluster", metavar="FILE", help="Run it on the cluster that `ray up FILE` started.")
]
Parallel = Annotated[int | None, Option(help="The most trainings to run at once.")]
Cpus = Annotated[int | None, Option(help="The cores of each training. By default they are shared out.")]
Gpus = Annotated[float | None, Option(help="The share of a GPU for each: 0, 0.25, 1. By default sized to fit.")]
TargetColumn = Annotated[str | None, Option(metavar="COLUMN", help="What to predict. `inspect` lists the choices.")]
TargetClasses = Annotated[str | None, Option(metavar="A,B", help="Keep only these classes of the target.")]
Port = Annotated[int, Option(min=1, max=65535)]


def refuse_beside_cluster(address: str | None, local: bool) -> None:
    if address or local:
        raise BadParameter(f"--cluster says where the work runs. Leave out {'--address' if address else '--local'}.")


def _load_code(files: list[Path] | None) -> list[Path] | None:
    if files:
        from ..spaces import load_code

        load_code(*files)
    return files


OwnCode = Annotated[
    list[Path] | None,
    Option(metavar="FILE", callback=_load_code, help="Run this Python file, for its networks and augmentations."),
]
