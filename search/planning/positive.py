"""Which of two classes is the positive one."""

import re
from collections.abc import Sequence

from ...data_io.classes import class_key
from ...data_io.dataset import Dataset, Indices
from ...data_io.errors import InputError
from ...data_io.ids import natural_order
from .splits import patients_by_class

# What tells the negative and the positive class of a known pair apart.
_NEGATIONS = frozenset(["no", "non", "not"])
_NEGATIVE = _NEGATIONS | frozenset(
    "- 0 n neg negative false absent wild wildtype wt normal benign healthy control low mss pmmr".split()  # noqa: SIM905
)
_POSITIVE = frozenset(
    "+ y yes pos positive true present mut mutant mutated mutation tumor tumour cancer malignant high msi msih".split()  # noqa: SIM905
)


def positive_class(dataset: Dataset, named: str | None, items: Indices) -> str | None:
    """None unless there are two classes. `items` are those whose labels may be read."""
    classes = dataset.classes
    if named is not None:
        return _named_class(dataset, named)
    if len(classes) != 2:
        return None
    if (dataset.target and dataset.target.classes) or list(classes) != sorted(classes, key=natural_order):
        return classes[1]
    first, second = patients_by_class(dataset, items)
    return _obvious(classes) or classes[0 if first < second else 1]


def _named_class(dataset: Dataset, named: str) -> str:
    if len(dataset.classes) != 2:
        raise InputError(f"--positive is for two classes, and {dataset.path} has {len(dataset.classes)}. Leave it out.")
    for name in dataset.classes:
        if class_key(name) == class_key(named):
            return name
    raise InputError(f"--positive {named} is no class of {dataset.path}. It has {' and '.join(dataset.classes)}.")


def _obvious(classes: Sequence[str]) -> str | None:
    """Only the words in which the names differ count, so that `IDH wildtype` and `IDH mutant` are a known pair."""
    first, second = map(_words, classes)
    own = first - second, second - first
    leanings = [_leaning(words) for words in own]
    if own[0] | own[1] <= _NEGATIONS and _leaning(first & second) < 0:
        # As in `benign` and `non-benign`.
        leanings.reverse()
    return None if leanings[0] == leanings[1] else classes[int(leanings[1] > leanings[0])]


def _words(name: str) -> set[str]:
    return set(re.findall(r"\bnon|[^\W\d_]+|\d+|[+-]$|^-", class_key(name)))


def _leaning(words: set[str]) -> int:
    """A negation outweighs what it negates."""
    return -1 if words & _NEGATIVE else int(bool(words & _POSITIVE))
