"""A search, checked in full before any compute is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...data_io.dataset import Dataset, Fold, Indices
from ...data_io.errors import InputError, counted
from ...data_io.versions import latest_version
from ...models.metrics import metric_names
from ...models.scores import Scores
from ...models.task import Recipe, Split
from ...spaces.space import Space
from ..stats.bootstrap import left_out, resampled
from ..stats.predictions import Predictions
from ..stats.scoring import Scoring, first_round
from ..stats.selection import lead_objective
from ..terms import Terms
from .datasets import Data, differences, open_datasets
from .format_1 import format_1_division, with_format_1_defaults
from .patients import require_patients, resolve_score_by
from .positive import positive_class
from .resources import Needs, ResourceRequest
from .seal import crossing, divide, use_of
from .seal_log import Use, enter, read_uses, scoring_of
from .splits import (
    Division,
    blocks,
    check_provided,
    folds_overlap,
    items_to_test,
    number_of_splits,
    outer_parts,
    provided_folds,
    resolve_scheme,
    searchable_items,
    split_pool,
)

_SURELY_ENOUGH_PATIENTS = 20


@dataclass(frozen=True)
class Plan:
    space: Space
    dataset: Dataset
    folds: list[Fold]
    by_name: dict[str, Dataset] = field(default_factory=dict)
    """The datasets that the recipes name."""
    request: ResourceRequest = field(default_factory=ResourceRequest)
    began_in_format_1: bool = False
    repeats_a_search: bool = False

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys([self.dataset, *self.by_name.values()]))

    @property
    def test_items(self) -> Indices:
        return items_to_test(self.folds)

    @property
    def notes(self) -> list[str]:
        """Where the data that is used is not all that the user may expect."""
        dataset, notes = self.dataset, []
        if self.repeats_a_search and (latest := latest_version(dataset.path)) > dataset.version:
            notes.append(
                f"This keeps to version {dataset.version} of {dataset.path.name}, which the search used. For version "
                f"{latest}, search with a new --out, or give it to `rerun` as --data."
            )
        used = np.union1d(searchable_items(self.folds), self.test_items)
        if unused := set(dataset.patients) - set(dataset.patients[used]):
            notes.append(
                f"{counted(len(unused), 'patient is', 'patients are')} neither tuned nor tested on: "
                + (
                    "a provided split omits them, or "
                    if dataset.folds
                    else "they are sealed but too few to score yet, or "
                )
                + "an earlier search had them on the other side."
            )
        return notes

    def enter_in_seal_log(self) -> None:
        """Before any training, so that later searches keep to this one's sides."""
        use = use_of(self.dataset, self.folds, self.space.settings.evaluation.test)
        entered = [enter(dataset, use) for dataset in self.datasets]
        # Of two searches that start together, at least one sees the other here.
        if not self.repeats_a_search and any(crossing(one, self.folds, read_uses(one)) for one in self.datasets):
            for file in filter(None, entered):
                file.unlink()
            raise InputError(f"Another search of {self.dataset.path} has just begun with other sides. Repeat this one.")

    def enter_scoring(self, key: str | None = None) -> Use | None:
        """None if there is no test part. A scoring that another record has counted keeps its `key`."""
        if not len(self.test_items):
            return None
        scoring = scoring_of(self.dataset, self.test_items, key)
        for dataset in self.datasets:
            enter(dataset, scoring)
        return scoring

    @property
    def needs(self) -> Needs:
        splits, recipes = as_splits(self.folds), self.space.corners()
        on_gpu = max(recipe.gpu_bytes(self.dataset_of(recipe), splits) for recipe in recipes)
        return Needs(max(recipe.memory_bytes for recipe in recipes), on_gpu, self.request)

    def dataset_of(self, recipe: Recipe) -> Dataset:
        return self.by_name[recipe.dataset] if recipe.dataset else self.dataset

    def prepare(self) -> None:
        """The slow checks: the datasets' hashes, users' own modules, and the weights."""
        for dataset in self.datasets:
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
    earlier: Division | None = None,
    unrecorded: Sequence[Use] = (),
) -> Plan:
    """The first dataset gives the splits, and serves the recipes that name none.

    `earlier` is the division of the search that this plan resumes or repeats. `unrecorded` are uses that the
    dataset's record may lack.
    """
    given = data if isinstance(data, dict) else open_datasets(data)
    datasets = {name: one.for_target(space.settings.target, space.settings.classes) for name, one in given.items()}
    dataset, named = next(iter(datasets.values())), {recipe.dataset for recipe in space.corners() if recipe.dataset}
    problems = [*_mismatches(space, dataset), *differences(datasets)]
    problems += [f"{space.source} names the dataset {name!r}. Give it with --data." for name in named - set(datasets)]
    problems += [f"{space.source} never uses the dataset {name!r}." for name in list(datasets)[1:] if name not in named]
    if problems:
        raise InputError(*problems)
    if began_in_format_1:
        space = with_format_1_defaults(space, dataset)
        earlier = format_1_division(dataset, space.settings.evaluation)
    else:
        require_patients(dataset, space.settings.evaluation.group_by)
    uses = [] if earlier else [use for one in datasets.values() for use in read_uses(one)] + list(unrecorded)
    space, folds = _split(_with_settled_terms(space, dataset), dataset, earlier, uses, not began_in_format_1)
    space = space.with_settings(positive=positive_class(dataset, space.settings.positive, searchable_items(folds)))
    if folds_overlap(folds) and not began_in_format_1:
        # TPE and racing would let one fold's test patients, who validate others, decide what that fold gets to try.
        space = space.with_settings(sampler="grid" if space.settings.sampler == "grid" else "random", pruning=False)
    by_name = {name: one for name, one in datasets.items() if name in named}
    plan = Plan(space, dataset, folds, by_name, request or ResourceRequest(), began_in_format_1, earlier is not None)
    for checked in (plan, *plan.inner_plans()):
        if undefined := [name for name in space.settings.objective if not can_score(checked, name)]:
            raise InputError(
                f"The objective {undefined[0]} is undefined on these splits, whose validation parts lack a class. "
                "Use accuracy, or hold out larger parts."
            )
        if not _can_estimate(checked):
            raise InputError(
                "These splits hold out too few patients to estimate a score from. Raise evaluation.splits or "
                "evaluation.validation."
            )
    return plan


def _can_estimate(plan: Plan) -> bool:
    """Whether some bootstrap resample leaves out enough patients to score. Only a handful can fail at that."""
    parts = [(number, fold.validation) for number, fold in enumerate(plan.folds)]
    if len(set(plan.dataset.patients[np.concatenate([items for _, items in parts])])) > _SURELY_ENOUGH_PATIENTS:
        return True
    guess = np.eye(len(plan.dataset.classes), dtype=np.float32)[plan.dataset.labels]
    cases = plan.scoring.cases(Predictions.gather((number, items, guess[items]) for number, items in parts))
    patients, metric = np.unique(cases.patients), lead_objective(plan.space.settings.objective)
    return bool(np.isfinite(resampled(cases, patients, left_out(len(patients)), [metric])[metric]).any())


def can_score(plan: Plan, metric: str) -> bool:
    """Whether the metric is defined in some split among those that every trial runs."""
    guess = np.eye(len(plan.dataset.classes))
    labels = (plan.dataset.labels[fold.validation] for fold in plan.folds[: plan.block_ends[0]])
    return any(
        np.isfinite(Scores(part, guess[part], positive=plan.scoring.rules.positive)[metric][0]) for part in labels
    )


def _with_settled_terms(space: Space, dataset: Dataset) -> Space:
    """The space names the target only where the dataset would not give it unasked, so that it suits other datasets."""
    evaluation, target, rules = space.settings.evaluation, dataset.target, dataset.rules
    assert target
    if space.settings.target or target.column != rules.target:
        space = space.with_settings(target=target.column)
    if target.classes and list(target.classes) != rules.classes.get(target.column):
        space = space.with_settings(classes=dataset.classes)
    return space.with_evaluation(
        scheme=resolve_scheme(evaluation, dataset),
        group_by="patient" if evaluation.group_by == "item" and dataset.has_patients else evaluation.group_by,
        score_by=resolve_score_by(dataset, evaluation.score_by),
    )


def _split(
    space: Space, dataset: Dataset, earlier: Division | None, uses: Sequence[Use], whole_rounds: bool
) -> tuple[Space, list[Fold]]:
    """The folds, and the space with the test part and the number of splits settled."""
    evaluation, seed = space.settings.evaluation, space.settings.seed
    if evaluation.scheme == "provided":
        check_provided(evaluation, dataset)
        folds = provided_folds(dataset, evaluation, seed)
        if patients := crossing(dataset, folds, uses):
            raise InputError(
                f"The provided folds of {dataset.path} put {patients} on the other side of the test part than an "
                f"earlier search for {dataset.target_name} did. Give them that side or none with `histotune update "
                "--splits`, or set evaluation.scheme to repeated_holdout."
            )
        return space, folds
    division = earlier or divide(dataset, evaluation.test, uses)
    space = space.with_evaluation(
        test=division.setting if evaluation.test == "auto" else evaluation.test,
        splits=number_of_splits(evaluation, dataset, division.pool, space.task.default_splits),
    )
    evaluation = space.settings.evaluation
    return space, split_pool(dataset, division.pool, division.test, evaluation, seed, whole_rounds=whole_rounds)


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
