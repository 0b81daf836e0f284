"""What looks like patients in a cohort that names none. These are only ever suggested, never used."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from .dataset import Dataset
from .errors import item_noun, listing
from .ids import only_repeat_names
from .tables import Table

_PATIENT_WORDS = re.compile(r"mrn|patient|case|subject|submitter|person|donor|participant|barcode|accession|id$")
_FEWEST_PATIENTS = 4
_MOST_PATTERNS = 2
# Up to the first, second or third number, or separator.
_PREFIXES = (
    *(r"^\D*\d+", r"^[^_]+", r"^[^-]+", r"^[^ ]+", r"^[^.]+"),
    *(r"^[^_]+_[^_]+", r"^[^-]+-[^-]+", r"^(?:\D*\d+){2}"),
    *(r"^[^_]+_[^_]+_[^_]+", r"^[^-]+-[^-]+-[^-]+", r"^(?:\D*\d+){3}"),
)


def unknown_patients(dataset: Dataset) -> str:
    """Why the dataset cannot be searched as it is, and the remedies."""
    noun = item_noun(dataset.kind)
    hints = [
        f"The column {name} looks like patients: --patient-column {shlex.quote(name)}"
        for name in dataset.provenance.get("patient_like_columns", ())
    ]
    hints += [
        f"The names begin in {len(groups):,} ways ({listing(groups, 3)}): --patient-pattern {shlex.quote(pattern)}"
        for pattern, groups in patient_like_prefixes(dataset.ids)
    ]
    return (
        f"{dataset.path} does not say which {noun}s share a patient, and one patient on both sides of a split inflates "
        "every score. Run `histotune update` on it with --patient-pattern, or with --labels and --patient-column."
        + "".join(f"\n  {hint}" for hint in hints)
        + f"\nIf every {noun} is from another patient, say so: `evaluation: {{group_by: item}}` in the file, or for a "
        "search --set evaluation.group_by=item"
    )


def patient_like_columns(
    table: Table, id_column: str, label_column: str | None, used: Collection[str | None]
) -> list[str]:
    """The unused columns that are named like an id, or that gather rows of one label into many small groups."""
    ids, labels = ([row.text(key) for row in table.rows] for key in (id_column, label_column))
    found = []
    for key in table.columns.keys() - {id_column, label_column, *used}:
        values = [row.text(key) for row in table.rows]
        if len(set(values)) < _FEWEST_PATIENTS or only_repeat_names(ids, values):
            continue
        labels_of: dict[str, set[str]] = defaultdict(set)
        for value, label in zip(values, labels, strict=True):
            labels_of[value].add(label)
        shared = [value for value, rows in Counter(values).items() if value and rows > 1]
        gathers = (
            label_column and len(shared) >= _FEWEST_PATIENTS and all(len(labels_of[value]) == 1 for value in shared)
        )
        if _PATIENT_WORDS.search(key) or gathers:
            found.append(table.columns[key])
    return sorted(found)


def patient_like_prefixes(ids: Sequence[str]) -> list[tuple[str, Counter[str]]]:
    """Values for --patient-pattern that would group the names, each with its groups. The finest comes first."""
    by_count = {len(groups): (pattern, groups) for pattern, groups in reversed([*_groupings(ids)])}
    return [by_count[count] for count in sorted(by_count, reverse=True)[:_MOST_PATTERNS]]


def _groupings(ids: Sequence[str]) -> Iterator[tuple[str, Counter[str]]]:
    names = [item.rpartition("/")[2] for item in ids]
    for pattern in _PREFIXES:
        groups = Counter(found[0] for name in names if (found := re.search(pattern, name)))
        if groups.total() == len(names) and _FEWEST_PATIENTS <= len(groups) < len(names):
            yield pattern, groups
