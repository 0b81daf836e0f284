"""The command that writes a search's report."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import search as api
from .options import RunFolder
from .printing import print_next


def report(
    run: RunFolder,
    final: Annotated[Path | None, Option(help="A rerun's folder, to add its test scores and a t-SNE.")] = None,
    data: Annotated[Path | None, Option(help="Where the dataset is now, if it has moved.")] = None,
) -> None:
    """Write a search's verdict, tables and figures as one HTML file."""
    page = api.report(run, final=final, data=data, on_note=print)
    print(f"Wrote {page}, with its tables as CSV beside it. Open it in a browser.")
    print_next("ui", run)
