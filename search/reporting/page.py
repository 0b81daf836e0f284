"""The report's sections in reading order, and the page that shows them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...data_io.dataset import Dataset
from ...data_io.templates import render
from ...spaces.effective import flatten
from .. import wording
from ..record.read import Run
from ..record.status import Status
from .augmentations import augmentations_section
from .content import ReportTable, Section
from .distances import distances_section
from .drawing import report_style
from .effects import effects_section
from .failures import failures_section
from .headline import facts, key_numbers
from .history import history_section
from .leaderboard import all_trials, leaderboard
from .reruns import Rerun, rerun_sections
from .sites import sites_section
from .winner import winner_section


def build_page(
    run: Run, status: Status, dataset: Dataset | None, reruns: Sequence[Rerun]
) -> tuple[str, list[ReportTable]]:
    """The HTML, and the tables that it links to."""
    board = leaderboard(run, status)
    with report_style():
        sections = [section for section in _sections(run, status, dataset, reruns) if section]
    opening_tables = [table for table in (board.table(), all_trials(status.trials)) if table.rows]
    filters = {
        "metric": run.terms.title,
        "setting": wording.setting,
        "last_part": wording.last_part,
        "cell": wording.cell,
    }
    html = render(
        Path(__file__).with_name("page.html"),
        filters,
        about=run.description,
        status=status,
        facts=facts(run, status),
        key_numbers=list(key_numbers(status)),
        board=board,
        opening_tables=opening_tables,
        recipe=flatten(status.best.config) if status.best else {},
        sections=sections,
    )
    return html, opening_tables + [table for section in sections for table in section.tables]


def _sections(run: Run, status: Status, dataset: Dataset | None, reruns: Sequence[Rerun]) -> Iterator[Section | None]:
    if best := status.best:
        yield history_section(status, best)
        yield effects_section(status)
        yield winner_section(run, best)
        yield sites_section(status)
    yield failures_section(run, status.trials)
    yield augmentations_section(status)
    if dataset and dataset.kind == "bags":
        yield distances_section(run, dataset)
    if best or reruns:
        yield from rerun_sections(reruns, run, dataset)
