"""The defaults and the test part of format 1, under which its runs resume and its exports rerun."""

import numpy as np

from ...data_io.dataset import Dataset
from ...data_io.ids import patient_key
from ...models.holdout import stratified_positions
from ...spaces.settings import Evaluation
from ...spaces.space import Space
from .seal_log import Use, marks_of
from .splits import NOBODY, SEALED_SHARE, Division, own_test_part, pool_beside, resolve_scheme, share_test, windows

_PATIENTS_TO_SEAL_FROM = 100
_TEST_SEED = (0, 2)
_DEFAULT_SPLITS = {"mil": 32, "multiscale": 1}


def with_format_1_defaults(space: Space, dataset: Dataset) -> Space:
    """The space with those defaults written into whatever it leaves unsaid."""
    settings, evaluation = space.settings, space.settings.evaluation
    if "objective" not in settings.model_fields_set:
        space = space.with_settings(objective=("accuracy",))
    if settings.positive is None and len(dataset.classes) == 2:
        space = space.with_settings(positive=dataset.classes[1])
    if "recalibrate" not in evaluation.model_fields_set:
        space = space.with_evaluation(recalibrate=False)
    if evaluation.score_by == "auto" or not dataset.has_patients:
        space = space.with_evaluation(score_by="slide")
    if evaluation.group_by == "patient" and not dataset.has_patients:
        space = space.with_evaluation(group_by="item")
    scheme = resolve_scheme(evaluation, dataset)
    if scheme == "repeated_holdout" and evaluation.splits is None:
        space = space.with_evaluation(splits=_DEFAULT_SPLITS[settings.task])
    if scheme != "provided" and evaluation.test == "auto" and not len(own_test_part(dataset)):
        can_seal = len(set(dataset.patients)) >= _PATIENTS_TO_SEAL_FROM
        space = space.with_evaluation(test=SEALED_SHARE if can_seal else "none")
    return space


def format_1_division(dataset: Dataset, evaluation: Evaluation) -> Division:
    """It drew the test part for each search, by class, or by site where sites were held out."""
    own, test = own_test_part(dataset), NOBODY
    if len(own) and (evaluation.test == "auto" or share_test(dataset.folds)):
        test = own
    elif isinstance(evaluation.test, float):
        test = next(windows(dataset, np.arange(len(dataset)), evaluation.test, evaluation, *_TEST_SEED))
    return Division(pool_beside(dataset, test), test, evaluation.test)


def first_positions(dataset: Dataset) -> dict[str, float]:
    """The patients of a dataset of format 1 keep that draw, so that new searches seal whom its old ones did."""
    if (first := _first_version(dataset)) is None:
        return {}
    drawn = stratified_positions(first.labels, first.patients, *_TEST_SEED)
    return dict(zip(map(patient_key, first.patients.tolist()), drawn.tolist(), strict=True))


def presumed_use(dataset: Dataset) -> Use | None:
    """Format 1 kept no record, so a search under its defaults is taken to have run."""
    first = _first_version(dataset)
    if first is None or first.folds or first.target_name != dataset.target_name:
        return None
    share = SEALED_SHARE if len(set(first.patients)) >= _PATIENTS_TO_SEAL_FROM else 0
    aside = stratified_positions(first.labels, first.patients, *_TEST_SEED) < share
    return Use(first.target_name or "", marks_of(first, np.flatnonzero(~aside)), marks_of(first, np.flatnonzero(aside)))


def _first_version(dataset: Dataset) -> Dataset | None:
    """None unless format 1 wrote it, with labels."""
    stored = dataset.stored.first
    return Dataset(dataset.path, 1) if stored.get("began_in_format_1") and stored["classes"] else None
