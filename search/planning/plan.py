"""A search, checked in full before any compute is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...data_io.dataset import Dataset, Fold
from ...data_io.errors import InputError
from ...models.metrics import metric_names
from ...models.scores import Scores
from ...models.task import Recipe, Split
from ...spaces.space import Space
from ..stats.scoring import Scoring, first_round
from ..terms import Terms
from .datasets import Data, differences, open_datasets
from .format_1 import with_format_1_defaults
from .patients import require_patients, resolve_score_by
from .positive import positive_class
from .resources import Needs, ResourceRequest
from .splits import blocks, folds_overlap, make_folds, outer_parts, resolve_evaluation, searchable_items, split_pool


@dataclass(frozen=True)
class Plan:
    space: Space
    dataset: Dataset
    folds: list[Fold]
    by_name: dict[str, Dataset] = field(default_factory=dict)
    """The datasets that the recipes name."""
    request: ResourceRequest = field(default_factory=ResourceRequest)
    began_in_format_1: bool = False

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

    @cached_property
    def scoring(self) -> Scoring:
        dataset = self.dataset
        return Scoring.of(
            self.space.document, dataset.classes, dataset.labels, dataset.patients, dataset.stated_sites, self.folds
        )

    @property
    def terms(self) -> Terms:
        return Terms.of(self.space.document, self.dataset.has_patients)

    @cached_property
    def block_ends(self) -> list[int]:
        """No trial is stopped before it has held out every patient, so that the estimate rests on all of them."""
        return blocks(len(self.folds), 1 if self.began_in_format_1 else first_round(self.folds))

    def inner_plans(self) -> list["Plan"]:
        """For nested cross-validation: one search per outer fold, which is its test part."""
        settings = self.space.settings
        if settings.evaluation.nested is None:
            return []
        space, pool = self.space.with_evaluation(nested=None), searchable_items(self.folds)
        evaluation = space.settings.evaluation
        return [
            replace(
                self,
                space=space,
                folds=split_pool(
                    self.dataset,
                    np.setdiff1d(pool, part),
                    part,
                    evaluation,
                    settings.seed,
                    whole_rounds=not self.began_in_format_1,
                ),
            )
            for part in outer_parts(self.dataset, pool, settings.evaluation, settings.seed)
        ]


def as_splits(folds: Sequence[Fold]) -> list[Split]:
    return [Split(number, fold.train, fold.validation) for number, fold in enumerate(folds)]


def make_plan(
    space: Space,
    data: Data | dict[str, Dataset],
    request: ResourceRequest | None = None,
    *,
    began_in_format_1: bool = False,
) -> Plan:
    """The first dataset gives the splits, and serves the recipes that name none."""
    datasets = data if isinstance(data, dict) else open_datasets(data)
    dataset, named = next(iter(datasets.values())), {recipe.dataset for recipe in space.corners() if recipe.dataset}
    problems = [*_mismatches(space, dataset), *differences(datasets)]
    problems += [f"{space.source} names the dataset {name!r}. Give it with --data." for name in named - set(datasets)]
    problems += [f"{space.source} never uses the dataset {name!r}." for name in list(datasets)[1:] if name not in named]
    if problems:
        raise InputError(*problems)
    if began_in_format_1:
        space = with_format_1_defaults(space, dataset)
    else:
        require_patients(dataset, space.settings.evaluation.group_by)
    space = _with_resolved_evaluation(space, dataset)
    folds = make_folds(dataset, space.settings.evaluation, space.settings.seed, whole_rounds=not began_in_format_1)
    space = space.with_settings(positive=positive_class(dataset, space.settings.positive, searchable_items(folds)))
    if folds_overlap(folds) and not began_in_format_1:
        # TPE and racing would let one fold's test patients, who validate others, decide what that fold gets to try.
        space = space.with_settings(sampler="grid" if space.settings.sampler == "grid" else "random", pruning=False)
    by_name = {name: one for name, one in datasets.items() if name in named}
    plan = Plan(space, dataset, folds, by_name, request or ResourceRequest(), began_in_format_1)
    for checked in (plan, *plan.inner_plans()):
        if undefined := [name for name in space.settings.objective if not can_score(checked, name)]:
            raise InputError(
                f"The objective {undefined[0]} is undefined on these splits, whose validation parts lack a class. "
                "Use accuracy, or hold out larger parts."
            )
    return plan


def can_score(plan: Plan, metric: str) -> bool:
    """Whether the metric is defined in some split among those that every trial runs."""
    guess = np.eye(len(plan.dataset.classes))
    labels = (plan.dataset.labels[fold.validation] for fold in plan.folds[: plan.block_ends[0]])
    return any(
        np.isfinite(Scores(part, guess[part], positive=plan.scoring.rules.positive)[metric][0]) for part in labels
    )


def _with_resolved_evaluation(space: Space, dataset: Dataset) -> Space:
    evaluation = resolve_evaluation(space.settings.evaluation, dataset, space.task.default_splits)
    if evaluation.nested and evaluation.scheme == "provided":
        raise InputError("evaluation.nested makes its own folds. Set evaluation.scheme to repeated_holdout or k_fold.")
    group_by = "patient" if evaluation.group_by == "item" and dataset.has_patients else evaluation.group_by
    return space.with_settings(evaluation=evaluation).with_evaluation(
        group_by=group_by, score_by=resolve_score_by(dataset, evaluation.score_by)
    )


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
