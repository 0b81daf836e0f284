"""Further trainings that put a search's winner to the test: on hospitals, or outer folds, that it never saw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...data_io.atomic_files import write_table
from ...data_io.errors import InputError
from ..compute.assignment import Assignment
from ..compute.executor import Executor
from ..compute.jobs import TrainingJob, ensemble_logits, out_of_fold, run_jobs
from ..errors import SearchFailed
from ..planning.plan import Plan, can_score
from ..planning.splits import DEFAULT_FOLDS, searchable_items, split_pool
from ..record.findings import Findings, SiteCheck
from ..record.read import BY_SITE_FILE, Run
from ..stats.intervals import scores_with_intervals
from ..stats.predictions import Predictions
from ..stats.results import Estimate
from ..stats.selection import lead_objective


def score_with_sites_held_out(executor: Executor, plan: Plan, run: Run, findings: Findings) -> SiteCheck:
    """The findings' check with the winner's scores by cross-validation over sites, or with why there are none."""
    assert findings.sites
    by_site = _plan_by_site(plan)
    if by_site is None:
        problem = "Too few sites have patients of each class to hold any out, so site and class cannot be told apart."
        return replace(findings.sites, problem=problem)
    job = TrainingJob(Assignment.of(by_site, executor.share), run.trials()[findings.best].config)
    try:
        (members,) = run_jobs(executor, [job], plan.needs)
    except SearchFailed:
        return replace(findings.sites, problem="The winner failed to train with sites held out.")
    predictions = by_site.scoring.cross_fitted(out_of_fold(by_site, members))
    write_table(run.path / BY_SITE_FILE, predictions.as_table())
    cases = by_site.scoring.cases(predictions)
    metric = findings.estimate.metric
    intervals = scores_with_intervals(cases, [metric])[1]
    return replace(
        findings.sites,
        metrics=cases.summary().metrics,
        interval=intervals.get(metric),
        held_out=len(set(plan.dataset.stated_sites[predictions.items])),
    )


def nested_estimate(executor: Executor, plans: Sequence[Plan], winners: Sequence[dict[str, Any]]) -> Estimate:
    """Each winner predicts its outer fold as a rerun would: with the recalibrated ensemble of its splits' models."""
    jobs = [
        TrainingJob(Assignment.of(plan, executor.share), config, plan.folds[0].test)
        for plan, config in zip(plans, winners, strict=True)
    ]
    parts = []
    for number, (plan, members) in enumerate(zip(plans, run_jobs(executor, jobs, plans[0].needs), strict=True)):
        recalibration = plan.scoring.recalibration(out_of_fold(plan, members))
        parts.append((number, plan.folds[0].test, recalibration(ensemble_logits(members))))
    cases = plans[0].scoring.cases(Predictions.gather(parts))
    metric = lead_objective(plans[0].space.settings.objective)
    scores, intervals = scores_with_intervals(cases, [metric])
    return Estimate(metric, scores[metric], *intervals[metric], patients=len(set(cases.patients)), method="nested")


def _plan_by_site(plan: Plan) -> Plan | None:
    """Items of an unknown site are left out, since they may belong to any. So are patients with several sites."""
    pool, sites, patients = searchable_items(plan.folds), plan.dataset.stated_sites, plan.dataset.patients
    pool = pool[sites[pool] != ""]
    site_counts = Counter(patient for patient, _ in set(zip(patients[pool], sites[pool], strict=True)))
    pool = pool[np.array([site_counts[patient] == 1 for patient in patients[pool]], dtype=bool)]
    count = min(DEFAULT_FOLDS, len(set(sites[pool])))
    space = plan.space.with_evaluation(scheme="k_fold", splits=count, group_by="site")
    if count < 2:
        return None
    try:
        folds = split_pool(plan.dataset, pool, plan.folds[0].test, space.settings.evaluation, space.settings.seed)
    except InputError:
        return None
    by_site = replace(plan, space=space, folds=folds, began_in_format_1=False)
    return by_site if can_score(by_site, lead_objective(space.settings.objective)) else None
