"""The splits that all trials share: stratified, grouped, and made once from the seed."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xxhash

from ...data_io.dataset import Dataset, Fold, Indices
from ...data_io.errors import InputError
from ...models.holdout import stratified_positions
from ...spaces.settings import Evaluation

SEALED_SHARE = 0.2
ENOUGH_OF_A_CLASS = 30
"""With fewer patients of the rarest class, one held-out part's score is noisier than cross-validation's."""
DEFAULT_FOLDS = 5
_FIRST_BLOCK = 5
_VALIDATION_STREAM, _OUTER_STREAM = 3, 4
NOBODY = np.empty(0, dtype=np.int64)

TestSetting = Literal["auto", "none"] | float


@dataclass(frozen=True)
class Division:
    """The items for development and those for the test. Any others are in neither."""

    pool: Indices
    test: Indices
    setting: TestSetting
    """`evaluation.test`, settled."""


def check_provided(evaluation: Evaluation, dataset: Dataset) -> None:
    if not dataset.folds:
        raise InputError(f"evaluation.scheme is provided, but {dataset.path} has no folds. Update it with --splits.")
    if set_in_vain := [key for key in evaluation.ignored() if getattr(evaluation, key) != getattr(Evaluation(), key)]:
        raise InputError(
            f"{dataset.path} came with its own folds, so evaluation.{set_in_vain[0]} has no effect. "
            "Remove it (for splits: --set evaluation.splits=null), or choose another evaluation.scheme."
        )
    if evaluation.nested:
        raise InputError("evaluation.nested makes its own folds. Set evaluation.scheme to repeated_holdout or k_fold.")


def number_of_splits(evaluation: Evaluation, dataset: Dataset, pool: Indices, default: int | None) -> int:
    splits = evaluation.splits or (DEFAULT_FOLDS if evaluation.scheme == "k_fold" else default)
    if splits is None:
        held_out = evaluation.validation * rarest_class(dataset, pool)
        return 1 if held_out >= ENOUGH_OF_A_CLASS else parts_that_cover(evaluation.validation)
    if evaluation.scheme == "k_fold" and splits < 2:
        raise InputError("evaluation.splits is 1, and k_fold needs at least 2.")
    return splits


def resolve_scheme(evaluation: Evaluation, dataset: Dataset) -> str:
    if evaluation.scheme != "auto":
        return evaluation.scheme
    return "provided" if dataset.has_own_splits else "repeated_holdout"


def own_test_part(dataset: Dataset) -> Indices:
    return dataset.folds[0].test if dataset.folds else NOBODY


def provided_folds(dataset: Dataset, evaluation: Evaluation, seed: int) -> list[Fold]:
    return [_with_validation(dataset, fold, evaluation, seed, number) for number, fold in enumerate(dataset.folds)]


def split_pool(
    dataset: Dataset, pool: Indices, test: Indices, evaluation: Evaluation, seed: int, *, whole_rounds: bool = True
) -> list[Fold]:
    """Consecutive splits hold out different patients until all have had a turn, which evens out short races.

    Format 1 had no `whole_rounds`: where the share does not divide the cohort, it passed over the rest.
    """
    assert evaluation.splits is not None
    share = 1 / evaluation.splits if evaluation.scheme == "k_fold" else evaluation.validation
    rounds = (windows(dataset, pool, share, evaluation, seed, _VALIDATION_STREAM, turn) for turn in itertools.count())
    if not whole_rounds and evaluation.group_by != "site":
        rounds = (itertools.islice(parts, int(1 / share + 1e-9)) for parts in rounds)
    held_out = itertools.islice(itertools.chain.from_iterable(rounds), evaluation.splits)
    return [Fold(np.setdiff1d(pool, validation), validation, test) for validation in held_out]


def outer_parts(dataset: Dataset, pool: Indices, evaluation: Evaluation, seed: int) -> list[Indices]:
    """The held-out parts of nested cross-validation."""
    assert evaluation.nested is not None
    return list(windows(dataset, pool, 1 / evaluation.nested, evaluation, seed, _OUTER_STREAM))


def blocks(splits: int, at_least: int = 1) -> list[int]:
    """The split counts after which a racing trial is compared: a third more each time."""
    ends = [max(at_least, min(_FIRST_BLOCK, max(2, -(-splits // 2)), splits))]
    while ends[-1] < splits:
        ends.append(min(splits, ends[-1] + max(2, ends[-1] // 3)))
    return ends


def searchable_items(folds: Sequence[Fold]) -> Indices:
    return np.unique(np.concatenate([part for fold in folds for part in (fold.train, fold.validation)]))


def items_to_test(folds: Sequence[Fold]) -> Indices:
    return np.unique(np.concatenate([fold.test for fold in folds]))


def share_test(folds: Sequence[Fold]) -> bool:
    return len({fold.test.tobytes() for fold in folds}) == 1


def folds_overlap(folds: Sequence[Fold]) -> bool:
    """Whether one fold's test items help to train or validate another, as in most provided cross-validations."""
    return bool(np.isin(items_to_test(folds), searchable_items(folds)).any())


def folds_hash(folds: list[Fold]) -> str:
    parts = [part.tolist() for fold in folds for part in (fold.train, fold.validation, fold.test)]
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def pool_beside(dataset: Dataset, test: Indices) -> Indices:
    """The items that are left for development."""
    has_own_parts = len(dataset.folds) == 1
    pool = np.union1d(dataset.folds[0].train, dataset.folds[0].validation) if has_own_parts else np.arange(len(dataset))
    # By patient: --drop-leaked leaves some of a test patient's slides in no part.
    return pool[~np.isin(dataset.patients[pool], dataset.patients[test])]


def patients_by_class(dataset: Dataset, items: Indices) -> list[int]:
    labels, patients = dataset.labels[items], dataset.patients[items]
    return [len(set(patients[labels == label])) for label in range(len(dataset.classes))]


def rarest_class(dataset: Dataset, items: Indices) -> int:
    return min(patients_by_class(dataset, items))


def parts_that_cover(share: float) -> int:
    return math.ceil(1 / share - 1e-9)


def _with_validation(dataset: Dataset, fold: Fold, evaluation: Evaluation, seed: int, number: int) -> Fold:
    if len(fold.validation):
        return fold
    validation = next(windows(dataset, fold.train, evaluation.validation, evaluation, seed, _VALIDATION_STREAM, number))
    return Fold(np.setdiff1d(fold.train, validation), validation, fold.test)


def windows(dataset: Dataset, pool: Indices, share: float, evaluation: Evaluation, *seed: int) -> Iterator[Indices]:
    """Parts that cover the pool, each holding `share` of it. A last one that falls short is filled from the first."""
    labels, patients = dataset.labels[pool], dataset.patients[pool]
    if evaluation.group_by == "site":
        return (pool[part] for part in _site_parts(dataset, pool, round(1 / share), *seed))
    _check_class_sizes(dataset, pool, share)
    positions = stratified_positions(labels, patients, *seed)
    window, next_lap = (positions / share).astype(int), ((positions + 1) / share).astype(int)
    return (pool[(window == number) | (next_lap == number)] for number in range(parts_that_cover(share)))


def _check_class_sizes(dataset: Dataset, pool: Indices, share: float) -> None:
    needed = parts_that_cover(share)
    sizes = dict(zip(dataset.classes, patients_by_class(dataset, pool), strict=True))
    problems = [
        f"Class {name!r} has {size} patient(s) to split, and holding out {share:.0%} needs at least {needed}. "
        "Name the others with `search --classes`, or hold out a larger share."
        for name, size in sizes.items()
        if size < needed
    ]
    if problems:
        raise InputError(*problems)


def _site_parts(dataset: Dataset, pool: Indices, count: int, *seed: int) -> list[Indices]:
    from sklearn.model_selection import StratifiedGroupKFold

    labels, patients, sites = dataset.labels[pool], dataset.patients[pool], dataset.stated_sites[pool]
    if "" in sites:
        raise InputError(f"evaluation.group_by is site, but {dataset.path} lacks sites. Update it with --site-column.")
    if len(set(zip(patients, sites, strict=True))) > len(set(patients)):
        raise InputError("Sites cannot be held out: a patient has items from two sites. Give each patient one site.")
    _check_class_sizes(dataset, pool, 1 / count)
    if len(set(sites)) < count:
        raise InputError(
            f"Holding out one site in {count} needs {count} sites, and there are {len(set(sites))}. "
            "Use scheme: k_fold with as many splits as sites, and test: none."
        )
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=np.random.RandomState(seed))
    parts = [held_out for _, held_out in splitter.split(pool, labels, sites)]
    if any(not len(part) or len(set(np.delete(labels, part))) < len(dataset.classes) for part in parts):
        raise InputError("Sites cannot be held out: a class comes from too few of them. Use group_by: patient.")
    return parts
