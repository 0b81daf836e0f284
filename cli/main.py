"""The `histotune` command. Each command imports what it needs when it runs, so `--help` answers at once."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

import typer

from . import cluster, data, finals, report, reruns, runs

app = typer.Typer(
    help="Finds the training recipe for a pathology classifier and says honestly how good it is.",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks print local variables, which may hold patient data.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data.ingest, name="ingest")
for command in (runs.demo, data.update, data.inspect, runs.spaces, runs.reference, runs.search, runs.status, runs.ui):
    app.command()(command)
for command in (runs.export, report.report, reruns.rerun, finals.evaluate, finals.predict):
    app.command()(command)
app.add_typer(cluster.cluster, name="cluster")


def _skip_last_collection() -> None:
    # Triton, which the image libraries import, would list its uncollected objects on the terminal.
    if "triton" not in sys.modules:
        gc.freeze()


def _listed_in_a_file(problems: Sequence[str]) -> str:
    """Only the user can read it, since it may name patients."""
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(
        "w", encoding="utf-8", errors="replace", prefix="histotune-problems-", suffix=".txt", delete=False
    ) as file:
        file.writelines(f"{problem}\n" for problem in problems)
    return file.name


def main() -> None:
    # Labels and ids may have letters that the terminal's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    # A scheduler's SIGTERM cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Arrow's own allocator reserves a gigabyte of a job's memory limit.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Looking for cycles among the libraries' objects takes a fifth of the imports' time, and a second at exit.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        app()
    except Exception as error:
        from ..data_io.errors import MOST_PROBLEMS, InputError
        from ..search.errors import SearchFailed

        if not isinstance(error, InputError | SearchFailed | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        if isinstance(error, InputError) and len(error.problems) > MOST_PROBLEMS:
            print(f"All are listed in {_listed_in_a_file(error.problems)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
