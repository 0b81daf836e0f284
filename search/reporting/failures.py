"""Failed trials by cause. An error's text can hold paths and ids, which a shared report must not."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ...data_io.errors import counted, listing
from ...data_io.table_file import read_arrow
from ..record.read import LOG_FILE, SPLITS_FILE, Run
from ..trial import Trial
from .content import ReportTable, Section

_PATH = r"""(?<=')/[^']+(?=')|(?<=")/[^"]+(?=")|(?<![\w<])/[^\s'",:)]+"""
_LONGEST_CAUSE = 300


def failures_section(run: Run, trials: Sequence[Trial]) -> Section:
    failed = [trial for trial in trials if trial.state == "failed"]
    if not failed:
        return Section("Failures", "No trial failed.")
    by_cause: dict[str, list[int]] = defaultdict(list)
    for trial, cause in zip(failed, anonymous(run, [trial.cause or "" for trial in failed]), strict=True):
        by_cause[cause[:_LONGEST_CAUSE]].append(trial.number)
    rows = [
        {"cause": cause, "count": len(numbers), "trials": listing(numbers)}
        for cause, numbers in sorted(by_cause.items(), key=lambda entry: -len(entry[1]))
    ]
    text = f"{counted(len(failed), 'trial')} failed. The full errors are in the run's {LOG_FILE}."
    return Section("Failures", text, tables=[ReportTable("failures", rows)])


def anonymous(run: Run, texts: Sequence[str]) -> list[str]:
    """The texts with placeholders for absolute paths, and for slide and patient ids."""
    table, everything = read_arrow(run.path / SPLITS_FILE), "\n".join(set(texts))
    ids = {name for column in ("id", "patient") for name in table[column].to_pylist() if name in everything}
    # Known folders are matched whole, since they may hold spaces.
    about = run.description
    folders = (about.dataset, str(run.path), *(entry["path"] for entry in about.datasets.values()))
    known = "|".join(re.escape(folder) + r"[^\s'\",:)]*" for folder in folders)
    texts = [re.sub(f"{known}|{_PATH}", "[path]", text) for text in texts]
    if not ids:
        return texts
    any_id = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    return [re.sub(rf"(?<![^\W_])(?:{any_id})(?![^\W_])", "[id]", text) for text in texts]
