"""A search, checked in full before any compute is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...data_io.dataset import Dataset, Fold
from ...data_io.errors import InputError
from ...models.metrics import metric_names
from ...models.scores import Scores
from ...models.task import Recipe, Split
from ...spaces.space import Space
from ..stats.predictions import Scoring
from .datasets import Data, differences, open_datasets
from .resources import Needs, ResourceRequest
from .splits import blocks, make_folds, outer_parts, resolve_evaluation, searchable_items, split_pool


@dataclass(frozen=True)
class Plan:
    space: Space
    dataset: Dataset
    folds: list[Fold]
    by_name: dict[str, Dataset] = field(default_factory=dict)
    """The datasets that the recipes name."""
    request: ResourceRequest = field(default_factory=ResourceRequest)

    @property
    def needs(self) -> Needs:
        splits, recipes = as_splits(self.folds), self.space.corners()
        on_gpu = max(recipe.gpu_bytes(self.dataset_of(recipe), splits) for recipe in recipes)
        return Needs(max(recipe.memory_bytes for recipe in recipes), on_gpu, self.request)

    def dataset_of(self, recipe: Recipe) -> Dataset:
        return self.by_name[recipe.dataset] if recipe.dataset else self.dataset

    def prepare(self) -> None:
        """The slow checks: the datasets' hashes, users' own modules, and the weights."""
        for dataset in {self.dataset, *self.by_name.values()}:
            dataset.verify()
        for recipe in self.space.corners():
            recipe.check_on(self.dataset_of(recipe))
        _ = self.space.fetched

    @property
    def scoring(self) -> Scoring:
        evaluation = self.space.settings.evaluation
        return Scoring.of(self.dataset.labels, self.dataset.patients, evaluation.score_by, evaluation.ece_bins)

    def inner_plans(self) -> list["Plan"]:
        """For nested cross-validation: one search per outer fold, which is its test part."""
        settings = self.space.settings
        if settings.evaluation.nested is None:
            return []
        evaluation = settings.evaluation.model_copy(update={"nested": None})
        space = replace(self.space, settings=settings.model_copy(update={"evaluation": evaluation}))
        pool = searchable_items(self.folds)
        return [
            replace(
                self,
                space=space,
                folds=split_pool(self.dataset, pool[~np.isin(pool, part)], part, evaluation, settings.seed),
            )
            for part in outer_parts(self.dataset, pool, settings.evaluation, settings.seed)
        ]


def as_splits(folds: Sequence[Fold]) -> list[Split]:
    return [Split(number, fold.train, fold.validation) for number, fold in enumerate(folds)]


def make_plan(space: Space, data: Data | dict[str, Dataset], request: ResourceRequest | None = None) -> Plan:
    """The first dataset gives the splits, and serves the recipes that name none."""
    datasets = data if isinstance(data, dict) else open_datasets(data)
    dataset, named = next(iter(datasets.values())), {recipe.dataset for recipe in space.corners() if recipe.dataset}
    problems = [*_mismatches(space, dataset), *differences(datasets)]
    problems += [f"{space.source} names the dataset {name!r}. Give it with --data." for name in named - set(datasets)]
    problems += [f"{space.source} never uses the dataset {name!r}." for name in list(datasets)[1:] if name not in named]
    if problems:
        raise InputError(*problems)
    evaluation = resolve_evaluation(space.settings.evaluation, dataset, space.task.default_splits)
    if evaluation.nested and evaluation.scheme == "provided":
        raise InputError("evaluation.nested makes its own folds. Set evaluation.scheme to repeated_holdout or k_fold.")
    space = replace(space, settings=space.settings.model_copy(update={"evaluation": evaluation}))
    by_name = {name: one for name, one in datasets.items() if name in named}
    plan = Plan(
        space, dataset, make_folds(dataset, evaluation, space.settings.seed), by_name, request or ResourceRequest()
    )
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
