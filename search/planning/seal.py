"""Who is in the test part. No patient who was tuned on for a target enters it, and none who was in it is tuned on."""

from collections.abc import Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from ...data_io.classes import class_key
from ...data_io.dataset import Dataset, Fold, Indices
from ...data_io.errors import InputError, counted, listing
from ...data_io.ids import patient_key
from .format_1 import first_positions, presumed_use
from .seal_log import Mask, Use, marks_of, patients_among
from .splits import (
    ENOUGH_OF_A_CLASS,
    NOBODY,
    SEALED_SHARE,
    Division,
    TestSetting,
    items_to_test,
    own_test_part,
    pool_beside,
    rarest_class,
    searchable_items,
    share_test,
)

_FEWEST_TO_SCORE = 10
_AUTO = "Set evaluation.test to auto, which keeps the test part"


def positions(dataset: Dataset) -> NDArray[np.float64]:
    """A place in [0, 1) that follows from the patient's id alone. A share sets aside those below it."""
    ids = zip(dataset.column("first_patient"), dataset.column("patient"), strict=True)
    keys, drawn = [patient_key(first or patient) for first, patient in ids], first_positions(dataset)
    return np.array([drawn.get(key, xxhash.xxh3_64_intdigest(f"seal {key}".encode()) / 2**64) for key in keys])


def divide(dataset: Dataset, asked: TestSetting, uses: Sequence[Use]) -> Division:
    """The development and test items of a new search, after `uses` of the same target."""
    tuned, tested = _tuned_and_tested(dataset, uses)
    earlier = max((use.share for use in uses if use.share), default=None)
    if asked == "auto" and (presumed := presumed_use(dataset)):
        was_tuned, was_tested = _tuned_and_tested(dataset, [presumed])
        tuned, tested = tuned | (was_tuned & ~tested), tested | (was_tested & ~tuned)
    if (fixed := _fixed_test_part(dataset, asked)) is not None:
        if asked == "auto" and fixed.any() and not (fixed & ~tuned).any():
            raise InputError(
                f"Earlier searches for {dataset.target_name} tuned on all of the test part of {dataset.path}. "
                "Give it new patients with `histotune update`, or go on without a test: evaluation.test: none."
            )
        return Division(pool_beside(dataset, np.flatnonzero(fixed | tested)), np.flatnonzero(fixed & ~tuned), asked)
    share = _share(dataset, asked, earlier, tested & ~tuned)
    aside = positions(dataset) < (share or 0)
    test = (aside | tested) & ~tuned
    if asked not in ("auto", earlier):
        if (unsealed := tested & ~tuned & ~aside).any():
            raise InputError(
                f"evaluation.test: {asked} would tune on {_patients(dataset, unsealed)}, whom an earlier search for "
                f"{dataset.target_name} sealed. {_AUTO}."
            )
        if (spent := aside & tuned & ~tested).any() and (earlier or tested.any() or not test.any()):
            raise InputError(
                f"evaluation.test: {asked} would test on {_patients(dataset, spent)}, whom an earlier search for "
                f"{dataset.target_name} tuned on. {_AUTO} as it is, or add new patients with `histotune update`."
            )
    if isinstance(asked, float) and not test.any():
        raise InputError(f"evaluation.test: {asked} leaves nobody of {dataset.path} to test on. Set it to auto.")
    pool = pool_beside(dataset, np.flatnonzero(test | tested))
    # Those who are new since the cohort became large enough may be a handful. They wait, untouched, for more.
    if not (share and test.any()) or (
        asked == "auto"
        and not (earlier or tested.any())
        and rarest_class(dataset, np.flatnonzero(test)) < _FEWEST_TO_SCORE
    ):
        return Division(pool, NOBODY, "none")
    return Division(pool, np.flatnonzero(test), share)


def crossing(dataset: Dataset, folds: Sequence[Fold], uses: Sequence[Use]) -> str | None:
    """The patients whom these folds put on the other side than `uses` did, in words."""
    tuned, tested = _tuned_and_tested(dataset, uses)
    crosses, (pool, test) = np.zeros(len(dataset), dtype=bool), _pool_and_test(folds)
    crosses[pool], crosses[test] = tested[pool], tuned[test]
    return _patients(dataset, crosses) if crosses.any() else None


def use_of(dataset: Dataset, folds: Sequence[Fold], setting: TestSetting) -> Use:
    pool, test = _pool_and_test(folds)
    share = setting if isinstance(setting, float) else None
    return Use(dataset.target_name or "", marks_of(dataset, pool), marks_of(dataset, test), share)


def _pool_and_test(folds: Sequence[Fold]) -> tuple[Indices, Indices]:
    """Where provided folds overlap, an item that any of them tunes on is not sealed."""
    pool = searchable_items(folds)
    return pool, np.setdiff1d(items_to_test(folds), pool)


def _tuned_and_tested(dataset: Dataset, uses: Sequence[Use]) -> tuple[Mask, Mask]:
    """A patient is both if a correction has shown two ids to be one. Such a patient is then on neither side."""
    return patients_among(dataset, (use.tuned for use in uses)), patients_among(dataset, (use.test for use in uses))


def _fixed_test_part(dataset: Dataset, asked: TestSetting) -> Mask | None:
    """The one that came with the data, or the patients of the test hospitals."""
    own, sites = own_test_part(dataset), set(map(class_key, dataset.rules.test_sites))
    if not (len(own) or sites):
        return None
    if isinstance(asked, float):
        raise InputError(f"evaluation.test is {asked}, but {dataset.path} has its own test part. Use auto.")
    if sites:
        return np.isin(dataset.patients, dataset.patients[[class_key(site) in sites for site in dataset.stated_sites]])
    return np.isin(np.arange(len(dataset)), own) if asked == "auto" or share_test(dataset.folds) else None


def _share(dataset: Dataset, asked: TestSetting, earlier: float | None, sealed: Mask) -> float | None:
    if asked != "auto":
        return asked if isinstance(asked, float) else None
    is_large_enough = SEALED_SHARE * rarest_class(dataset, np.arange(len(dataset))) >= ENOUGH_OF_A_CLASS
    return earlier or (SEALED_SHARE if is_large_enough or sealed.any() else None)


def _patients(dataset: Dataset, items: Mask) -> str:
    names = sorted(set(dataset.patients[items]))
    return f"{counted(len(names), 'patient')} ({listing(names, 3)})"
