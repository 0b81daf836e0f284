"""What an import learns about its input along the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .errors import InputError

LEFT_OUT_FILE = "left-out.csv"
FILE_WITHOUT_ROW = "a file without a row"
ROW_WITHOUT_FILE = "a row without a file"


@dataclass(frozen=True, order=True)
class Skipped:
    """An item that is not in the dataset. Many share a `reason`; `detail` is particular to this one."""

    id: str
    reason: str
    detail: str = ""


@dataclass
class ImportLog:
    """Problems stop the import, all in one error. What was skipped, and the notes, stay with the dataset."""

    problems: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """End the block at an InputError, but keep its problems and go on after the block."""
        try:
            yield
        except InputError as error:
            self.problems.extend(error.problems)

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError(*dict.fromkeys(self.problems))
