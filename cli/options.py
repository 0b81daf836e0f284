"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print only JSON.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The --out folder of a search.")]
FinalFolder = Annotated[Path, Argument(metavar="FINAL", help="The --out folder of a rerun.")]
Address = Annotated[str | None, Option(help="A Ray cluster, or `auto`. By default Ray runs on this machine.")]
TrackingUri = Annotated[str | None, Option(help="An MLflow server. By default mlflow.db beside the run.")]
