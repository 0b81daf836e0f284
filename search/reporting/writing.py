"""Writing a run's report, and attaching it to MLflow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock, Timeout

from ...data_io.atomic_files import write_bytes
from ...data_io.csv_files import write_csv
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError
from ..logs import logging_to
from ..record.read import LOCK_FILE, LOG_FILE, Run
from ..record.refresh import refresh_findings
from ..record.status import status
from ..terms import Terms
from ..tracking.mirror import Mirror
from ..tracking.store import chosen_tracking_uri
from ..trial import Trial
from .content import ReportTable, TableName
from .page import build_page
from .reruns import read_reruns

REPORT_FOLDER = "report"
REPORT_FILE = "report.html"
_NO_DATASET = (
    "The dataset is no longer where the search read it, so the descriptor distances are left out. "
    "Say where it is with --data."
)


def report(
    run: Path | str,
    *,
    final: Path | str | None = None,
    data: Dataset | Path | str | None = None,
    on_note: Callable[[str], None] | None = None,
) -> Path:
    """Write `run/report/report.html` and its CSV tables, attach them to MLflow, and return the page's path.

    `final` is a rerun's folder, which adds test scores and a t-SNE. `data` says where the dataset is, if it
    has moved. `on_note` is told of whatever had to be left out, such as an MLflow that does not answer.
    """
    record, before = Run(run), status(run)
    reruns = [] if final is None else read_reruns(Path(final), before)
    dataset = _winners_dataset(record, before.best) if data is None else _searched_dataset(record, data)
    notes = [_NO_DATASET] if dataset is None and record.description.space["task"] == "mil" else []
    with _as_only_writer(record) as alone:
        if alone:
            refresh_findings(record)
    html, tables = build_page(record, status(run, notes), dataset, reruns)
    paths = _write(record.path / REPORT_FOLDER, html, tables, record.terms)
    for note in [*notes, *_attach(record, paths)]:
        if on_note:
            on_note(note)
    return paths[0]


def _winners_dataset(run: Run, best: Trial | None) -> Dataset | None:
    """None if it is gone or replaced."""
    entry = run.description.datasets.get(best.config.get("dataset", "") if best else "")
    with suppress(InputError):
        return _searched_dataset(run, entry["path"] if entry else run.description.dataset)
    return None


def _searched_dataset(run: Run, data: Dataset | Path | str) -> Dataset:
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    if (searched := run.as_searched(dataset)) is None:
        raise InputError(
            f"{run.path} searched a dataset with fingerprint {run.description.fingerprint}, and "
            f"no version of {dataset.path} has that. Give the same dataset, or leave out --data."
        )
    return searched


@contextmanager
def _as_only_writer(run: Run) -> Iterator[bool]:
    """Holds the run's lock and gives True, unless a search has it."""
    lock = FileLock(run.path / LOCK_FILE, blocking=False)
    with suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()


def _write(folder: Path, html: str, tables: Sequence[ReportTable], terms: Terms) -> list[Path]:
    """The page comes first in the result. Tables of an earlier report that this one lacks are removed."""
    folder.mkdir(exist_ok=True)
    rows = {table.name: [_labelled(row, terms) if table.has_scores else row for row in table.rows] for table in tables}
    for name in get_args(TableName):
        if name in rows:
            write_csv(folder / f"{name}.csv", rows[name])
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)
    write_bytes(folder / REPORT_FILE, html.encode())
    return [folder / REPORT_FILE, *(folder / f"{name}.csv" for name in rows)]


def _labelled(row: dict[str, Any], terms: Terms) -> dict[str, Any]:
    """A rerun's row has its own terms."""
    return row | {key: value for key, value in terms.as_columns().items() if key not in row}


def _attach(run: Run, paths: list[Path]) -> list[str]:
    """Returns a note if MLflow did not get the files."""
    with _as_only_writer(run) as alone:
        # Two writers would each create the runs that MLflow lacks.
        if not alone:
            return ["A search is running, so the report is not in MLflow. Repeat this command when it ends."]
        with logging_to(run.path / LOG_FILE):
            problem = Mirror(run, chosen_tracking_uri(None) or run.description.tracking_uri, run.path.parent).close(
                paths
            )
    return [f"MLflow did not take the report ({problem}). Repeat this command to try again."] if problem else []
