"""A dataset's record of whom each search tuned on, whom it sealed, and how often those were scored.

Each entry is a file that never changes, so records merge by copying and need no lock.
"""

import json
import os
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from ...data_io.atomic_files import write_bytes
from ...data_io.dataset import Dataset, Indices
from ...data_io.errors import InputError
from ...data_io.ids import column_key, patient_key
from ...data_io.versions import Version

SEAL_FOLDER = "seal"
PERSONAL_FOLDER = "histotune/seals"
DEFAULT_STATE_FOLDER = ".local/state"
_MARK_LENGTH = 12

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Use:
    """What a search or a rerun did with a target's patients. `tuned`, `test` and `scored` are marks, end to end."""

    target: str
    tuned: str = ""
    test: str = ""
    share: float | None = None
    """Of the patients that were set aside, unless the test part came with the dataset."""
    scored: str = ""
    key: str | None = None
    """Tells one scoring from the next."""


def patient_mark(patient: str) -> str:
    return xxhash.xxh3_64_hexdigest(patient_key(patient).encode())[:_MARK_LENGTH]


def item_marks(dataset: Dataset) -> list[str]:
    """Each item is known by its patient's ids and by its content, so a correction to either hides nobody."""
    marks = _marks_of_rows(dataset.stored)
    return ["".join(marks[row]) for row in dataset.rows]


def joined(marks: Iterable[str]) -> str:
    return "".join(sorted(_apart(marks)))


def marks_of(dataset: Dataset, items: Indices) -> str:
    marks = item_marks(dataset)
    return joined(marks[item] for item in items)


def patients_among(dataset: Dataset, marks: Iterable[str]) -> Mask:
    """The items whose patient is marked, by any slide that they ever had."""
    if not (wanted := _apart(marks)):
        return np.zeros(len(dataset), dtype=bool)
    rows = _marks_of_rows(dataset.stored)
    found = {own[0] for own in rows if not wanted.isdisjoint(own)}
    return np.array([rows[row][0] in found for row in dataset.rows], dtype=bool)


def read_uses(dataset: Dataset) -> list[Use]:
    """Those of the dataset's target."""
    uses = []
    for file in (file for folder in _folders(dataset) for file in sorted(folder.glob("*.json"))):
        try:
            uses.append(Use(**json.loads(file.read_bytes())))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged, and says who is sealed. Restore it from a copy.") from error
    return [use for use in dict.fromkeys(uses) if column_key(use.target) == column_key(dataset.target_name or "")]


def enter(dataset: Dataset, use: Use) -> Path | None:
    """Returns the entry's file, or None if it was there. Those of a read-only dataset go to the user's own folder."""
    content = json.dumps(asdict(use)).encode()
    own, personal = (folder / f"{xxhash.xxh3_128_hexdigest(content)}.json" for folder in _folders(dataset))
    if own.exists() or personal.exists():
        return None
    # An administrator could write anyway, and should not.
    if dataset.path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP):
        with suppress(OSError):
            return _write(own, content)
    try:
        return _write(personal, content)
    except OSError as error:
        raise InputError(
            f"Neither {dataset.path} nor {personal.parent} can be written, and one must keep the record of the "
            "test part. Set XDG_STATE_HOME to a folder of yours."
        ) from error


def scoring_of(dataset: Dataset, items: Indices, key: str | None = None) -> Use:
    return Use(dataset.target_name or "", scored=marks_of(dataset, items), key=key or uuid.uuid4().hex)


def times_scored(dataset: Dataset, items: Indices) -> int:
    """How many models have been scored on any of these items' patients, for the dataset's target."""
    marks = _apart([marks_of(dataset, items)])
    return len({use.key for use in read_uses(dataset) if not marks.isdisjoint(_apart([use.scored]))})


def personal_folder(dataset: Dataset) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / DEFAULT_STATE_FOLDER
    return Path(state, PERSONAL_FOLDER, dataset.stored.first["fingerprint"])


def _folders(dataset: Dataset) -> tuple[Path, Path]:
    return dataset.path / SEAL_FOLDER, personal_folder(dataset)


def _write(file: Path, content: bytes) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(file, content)
    return file


def _apart(marks: Iterable[str]) -> set[str]:
    return {text[start : start + _MARK_LENGTH] for text in marks for start in range(0, len(text), _MARK_LENGTH)}


@lru_cache(maxsize=1)
def _marks_of_rows(version: Version) -> list[list[str]]:
    """For every row that was ever stored. Its patient's present id comes first."""
    columns = (version.column(name) for name in ("patient", "first_patient", "content_hash", "slides"))
    return [
        [patient_mark(name) for name in (patient, first) if name]
        + [one[:_MARK_LENGTH] for one in ([slide["content_hash"] for slide in slides] if slides else [content])]
        for patient, first, content, slides in zip(*columns, strict=True)
    ]
