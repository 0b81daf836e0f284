"""The defaults of format 1, under which its runs resume and its exports rerun."""

from ...data_io.dataset import Dataset
from ...spaces.space import Space
from .splits import SEALED_SHARE, own_test_part, resolve_scheme

_PATIENTS_TO_SEAL_FROM = 100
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
