"""Progress on standard error: a bar on a terminal, plain lines when piped."""

import sys
import time
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

_SECONDS_BETWEEN_PLAIN_LINES = 30


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Meter:
    """Call it with (done, total), and with a line if there is news."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = (TextColumn(unit), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not sys.stderr.isatty())
        self._task = self._bar.add_task("", total=None)
        self._began = self._last_line = time.monotonic()
        self._done_before = 0

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def restart(self, done: int, total: int) -> None:
        """Work that was done before now says nothing about the pace."""
        self._began, self._done_before = time.monotonic(), done
        self._bar.update(self._task, completed=done, total=total)

    def __call__(self, done: float, total: int, news: str | None = None) -> None:
        now, fresh = time.monotonic(), done - self._done_before
        left = f"about {duration((now - self._began) / fresh * (total - done))} left" if fresh and done < total else ""
        self._bar.update(self._task, completed=done, total=total, description=left)
        if self._bar.disable and (news or now - self._last_line > _SECONDS_BETWEEN_PLAIN_LINES):
            self._last_line = now
            self._console.print(
                f"[{', '.join(filter(None, [f'{int(done)}/{total} {self._unit}', left]))}] {news or ''}".strip()
            )
        elif news:
            self._console.print(news)
