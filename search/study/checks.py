"""Further trainings that put a search's winner to the test: on hospitals, or outer folds, that it never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...data_io.dataset import Fold
from ...data_io.errors import InputError
from ..compute.assignment import Assignment
from ..compute.executor import Executor
from ..compute.jobs import TrainingJob, run_jobs
from ..errors import SearchFailed
from ..planning.plan import Plan, can_score
from ..planning.splits import DEFAULT_FOLDS, searchable_items, split_pool
from ..record.findings import SiteCheck
from ..stats.bootstrap import scores_with_intervals
from ..stats.predictions import Predictions
from ..stats.results import Estimate
from ..stats.selection import lead_objective


def score_with_sites_held_out(executor: Executor, plan: Plan, config: dict[str, Any], sites: SiteCheck) -> SiteCheck:
    """`sites` with the config's metrics by cross-validation over sites, or with the reason why there are none."""
    folds = _folds_by_site(plan)
    if folds is None:
        problem = "The sites are too few to score with any held out, so site and class cannot be told apart."
        return replace(sites, problem=problem)
    job = TrainingJob(Assignment.of(replace(plan, folds=folds), executor.share), config)
    try:
        (members,) = run_jobs(executor, [job], plan.needs)
    except SearchFailed:
        return replace(sites, problem="The winner failed to train with sites held out.")
    predictions = Predictions.gather((one.split, folds[one.split].validation, one.validation_logits) for one in members)
    return replace(sites, metrics=plan.scoring.cases(predictions).summary().metrics)


def nested_estimate(executor: Executor, plans: Sequence[Plan], winners: Sequence[dict[str, Any]]) -> Estimate:
    """Each winner predicts its outer fold as the ensemble of its inner splits' models."""
    jobs = [
        TrainingJob(Assignment.of(plan, executor.share), config, plan.folds[0].test)
        for plan, config in zip(plans, winners, strict=True)
    ]
    trained = run_jobs(executor, jobs, plans[0].needs)
    predictions = Predictions.gather(
        (
            number,
            job.also_predict,
            np.mean([one.also_predicted.logits for one in members if one.also_predicted], axis=0),
        )
        for number, (job, members) in enumerate(zip(jobs, trained, strict=True))
    )
    cases = plans[0].scoring.cases(predictions)
    metric = lead_objective(plans[0].space.settings.objective)
    scores, intervals = scores_with_intervals(cases, [metric])
    return Estimate(metric, scores[metric], *intervals[metric], patients=len(set(cases.patients)), method="nested")


def _folds_by_site(plan: Plan) -> list[Fold] | None:
    assert plan.dataset.sites is not None
    pool, settings = searchable_items(plan.folds), plan.space.settings
    count = min(DEFAULT_FOLDS, len(set(plan.dataset.sites[pool])))
    by_site = settings.evaluation.model_copy(update={"scheme": "k_fold", "splits": count, "group_by": "site"})
    try:
        folds = split_pool(plan.dataset, pool, plan.folds[0].test, by_site, settings.seed)
    except InputError:
        return None
    return folds if can_score(plan.dataset, folds, lead_objective(settings.objective)) else None
