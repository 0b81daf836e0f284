"""A search, checked in full before any compute is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..data_io.dataset import Dataset, Fold
from ..data_io.errors import InputError
from ..models.metrics import Scores, metric_names
from ..spaces.space import Space
from .predictions import Cohort
from .splits import blocks, make_folds, outer_parts, resolve_evaluation, searchable_items, split_pool


@dataclass(frozen=True)
class Plan:
    space: Space
    dataset: Dataset
    folds: list[Fold]

    @property
    def cohort(self) -> Cohort:
        evaluation = self.space.settings.evaluation
        return Cohort.of(self.dataset.labels, self.dataset.patients, evaluation.score_by, evaluation.ece_bins)

    def inner_plans(self) -> list["Plan"]:
        """For nested cross-validation: one search per outer fold, which is its test part."""
        settings = self.space.settings
        if settings.evaluation.nested is None:
            return []
        evaluation = settings.evaluation.model_copy(update={"nested": None})
        space = replace(self.space, settings=settings.model_copy(update={"evaluation": evaluation}))
        pool = searchable_items(self.folds)
        return [
            Plan(
                space,
                self.dataset,
                split_pool(self.dataset, pool[~np.isin(pool, part)], part, evaluation, settings.seed),
            )
            for part in outer_parts(self.dataset, pool, settings.evaluation, settings.seed)
        ]


def make_plan(space: Space, data: Dataset | Path | str) -> Plan:
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    if problems := _mismatches(space, dataset):
        raise InputError(*problems)
    evaluation = resolve_evaluation(space.settings.evaluation, dataset, space.task.default_splits)
    if evaluation.nested and evaluation.scheme == "provided":
        raise InputError("evaluation.nested makes its own folds. Set evaluation.scheme to repeated_holdout or k_fold.")
    space = replace(space, settings=space.settings.model_copy(update={"evaluation": evaluation}))
    plan = Plan(space, dataset, make_folds(dataset, evaluation, space.settings.seed))
    for checked in (plan, *plan.inner_plans()):
        if undefined := [name for name in space.settings.objective if not can_score(dataset, checked.folds, name)]:
            raise InputError(
                f"The objective {undefined[0]} is undefined on these splits, whose validation parts lack a class. "
                "Use accuracy, or hold out larger parts."
            )
    return plan


def can_score(dataset: Dataset, folds: Sequence[Fold], metric: str) -> bool:
    """Whether the metric is defined in some split among those that every trial runs."""
    guess = np.eye(len(dataset.classes))
    labels = (dataset.labels[fold.validation] for fold in folds[: blocks(len(folds))[0]])
    return any(np.isfinite(Scores(part, guess[part])[metric][0]) for part in labels)


def _mismatches(space: Space, dataset: Dataset) -> list[str]:
    problems = []
    if (needed := space.task.recipe.dataset_kind) != dataset.kind:
        problems.append(
            f"{space.source} has task {space.settings.task}, which trains on {needed}, but {dataset.path} holds "
            f"{dataset.kind}. `histotune spaces` lists the spaces of each task."
        )
    if len(dataset.classes) < 2:
        problems.append(f"{dataset.path} has {len(dataset.classes)} class(es), and a search needs at least 2.")
    problems += [
        f"The objective {name} needs two classes, and {dataset.path} has {len(dataset.classes)}. Use balanced_accuracy."
        for name in space.settings.objective
        if name not in metric_names(len(dataset.classes))
    ]
    return problems
