"""The splits that all trials share: stratified, grouped, and made once from the seed."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from ...data_io.dataset import Dataset, Fold, Indices
from ...data_io.errors import InputError
from ...models.holdout import stratified_positions
from ...spaces.settings import Evaluation

SEALED_SHARE = 0.2
PATIENTS_TO_SEAL_FROM = 100
DEFAULT_FOLDS = 5
_FIRST_BLOCK = 5
_TEST_STREAM, _VALIDATION_STREAM, _OUTER_STREAM = 2, 3, 4
_NOTHING = np.empty(0, dtype=np.int64)


def resolve_evaluation(evaluation: Evaluation, dataset: Dataset, default_splits: int) -> Evaluation:
    """Settle the scheme and the number of splits."""
    scheme = evaluation.scheme
    if scheme == "auto":
        scheme = "provided" if dataset.has_own_splits else "repeated_holdout"
    resolved = evaluation.model_copy(update={"scheme": scheme})
    if scheme == "provided":
        if not dataset.folds:
            raise InputError(
                f"evaluation.scheme is provided, but {dataset.path} has no folds. Ingest it with --splits."
            )
        if set_in_vain := [key for key in resolved.ignored() if getattr(evaluation, key) != getattr(Evaluation(), key)]:
            raise InputError(
                f"{dataset.path} came with its own folds, so evaluation.{set_in_vain[0]} has no effect. "
                "Remove it (for splits: --set evaluation.splits=null), or choose another evaluation.scheme."
            )
        return resolved
    splits = evaluation.splits or (DEFAULT_FOLDS if scheme == "k_fold" else default_splits)
    if scheme == "k_fold" and splits < 2:
        raise InputError("evaluation.splits is 1, and k_fold needs at least 2.")
    return resolved.model_copy(update={"splits": splits})


def make_folds(dataset: Dataset, evaluation: Evaluation, seed: int) -> list[Fold]:
    """One fold per split. No label of a test part that came with the data has any influence."""
    if evaluation.scheme == "provided":
        return [_with_validation(dataset, fold, evaluation, seed, number) for number, fold in enumerate(dataset.folds)]
    test = _test_part(dataset, evaluation)
    has_own_parts = len(dataset.folds) == 1
    pool = np.union1d(dataset.folds[0].train, dataset.folds[0].validation) if has_own_parts else np.arange(len(dataset))
    # By patient: --drop-leaked leaves some of a test patient's slides in no part.
    return split_pool(dataset, pool[~np.isin(dataset.patients[pool], dataset.patients[test])], test, evaluation, seed)


def split_pool(dataset: Dataset, pool: Indices, test: Indices, evaluation: Evaluation, seed: int) -> list[Fold]:
    """Consecutive splits hold out different patients until all have had a turn, which evens out short races."""
    assert evaluation.splits is not None
    share = 1 / evaluation.splits if evaluation.scheme == "k_fold" else evaluation.validation
    rounds = (_windows(dataset, pool, share, evaluation, seed, _VALIDATION_STREAM, turn) for turn in itertools.count())
    held_out = itertools.islice(itertools.chain.from_iterable(rounds), evaluation.splits)
    return [Fold(np.setdiff1d(pool, validation), validation, test) for validation in held_out]


def outer_parts(dataset: Dataset, pool: Indices, evaluation: Evaluation, seed: int) -> list[Indices]:
    """The held-out parts of nested cross-validation."""
    assert evaluation.nested is not None
    return list(_windows(dataset, pool, 1 / evaluation.nested, evaluation, seed, _OUTER_STREAM))


def blocks(splits: int) -> list[int]:
    """The split counts after which a racing trial is compared: a third more each time.

    Five splits of 20% hold out every patient once, so the estimate can use every trial and every patient.
    """
    ends = [min(_FIRST_BLOCK, max(2, -(-splits // 2)), splits)]
    while ends[-1] < splits:
        ends.append(min(splits, ends[-1] + max(2, ends[-1] // 3)))
    return ends


def searchable_items(folds: list[Fold]) -> Indices:
    return np.unique(np.concatenate([part for fold in folds for part in (fold.train, fold.validation)]))


def share_test(folds: Sequence[Fold]) -> bool:
    return len({fold.test.tobytes() for fold in folds}) == 1


def folds_hash(folds: list[Fold]) -> str:
    parts = [part.tolist() for fold in folds for part in (fold.train, fold.validation, fold.test)]
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def _test_part(dataset: Dataset, evaluation: Evaluation) -> Indices:
    own = dataset.folds[0].test if dataset.folds else _NOTHING
    if len(own) and isinstance(evaluation.test, float):
        raise InputError(f"evaluation.test is {evaluation.test}, but {dataset.path} has its own test part. Use auto.")
    if len(own) and (evaluation.test == "auto" or share_test(dataset.folds)):
        return own
    if evaluation.test == "none" or (evaluation.test == "auto" and len(set(dataset.patients)) < PATIENTS_TO_SEAL_FROM):
        return _NOTHING
    share = SEALED_SHARE if evaluation.test == "auto" else evaluation.test
    # Not from the seed: a sibling search with another seed would tune on this one's test patients.
    return next(_windows(dataset, np.arange(len(dataset)), share, evaluation, 0, _TEST_STREAM))


def _with_validation(dataset: Dataset, fold: Fold, evaluation: Evaluation, seed: int, number: int) -> Fold:
    if len(fold.validation):
        return fold
    validation = next(
        _windows(dataset, fold.train, evaluation.validation, evaluation, seed, _VALIDATION_STREAM, number)
    )
    return Fold(np.setdiff1d(fold.train, validation), validation, fold.test)


def _windows(dataset: Dataset, pool: Indices, share: float, evaluation: Evaluation, *seed: int) -> Iterator[Indices]:
    """As many disjoint parts of the pool as fit, each holding `share` of it."""
    count = int(1 / share + 1e-9)
    labels, patients = dataset.labels[pool], dataset.patients[pool]
    if evaluation.group_by == "site":
        return (pool[part] for part in _site_parts(dataset, pool, round(1 / share), *seed))
    _check_class_sizes(dataset.classes, labels, patients, share)
    window = (stratified_positions(labels, patients, *seed) / share).astype(int)
    return (pool[window == number] for number in range(count))


def _check_class_sizes(classes: tuple[str, ...], labels: Indices, patients: NDArray[np.str_], share: float) -> None:
    needed = int(np.ceil(1 / share - 1e-9))
    sizes = {name: len(set(patients[labels == label])) for label, name in enumerate(classes)}
    problems = [
        f"Class {name!r} has {size} patient(s) to split, and holding out {share:.0%} needs at least {needed}. "
        "Leave the class out with --classes when ingesting, or hold out a larger share."
        for name, size in sizes.items()
        if size < needed
    ]
    if problems:
        raise InputError(*problems)


def _site_parts(dataset: Dataset, pool: Indices, count: int, *seed: int) -> list[Indices]:
    from sklearn.model_selection import StratifiedGroupKFold

    if dataset.sites is None:
        raise InputError(f"evaluation.group_by is site, but {dataset.path} lacks sites. Ingest it with --site-column.")
    labels, patients, sites = dataset.labels[pool], dataset.patients[pool], dataset.sites[pool]
    if len(set(zip(patients, sites, strict=True))) > len(set(patients)):
        raise InputError("Sites cannot be held out: a patient has items from two sites. Give each patient one site.")
    _check_class_sizes(dataset.classes, labels, patients, 1 / count)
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
