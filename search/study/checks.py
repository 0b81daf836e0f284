"""Nested cross-validation: each outer fold scores the winner of a search that never saw it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compute.assignment import Assignment
from ..compute.jobs import Job, run_jobs
from ..planning.plan import Plan
from ..stats.bootstrap import scores_with_intervals
from ..stats.estimate import Estimate
from ..stats.predictions import Predictions
from ..stats.selection import lead_objective


def nested_estimate(plans: Sequence[Plan], winners: Sequence[dict[str, Any]]) -> Estimate:
    """Each winner predicts its outer fold as the ensemble of its inner splits' models."""
    jobs = [Job(Assignment.of(plan), config, plan.folds[0].test) for plan, config in zip(plans, winners, strict=True)]
    trained = run_jobs(jobs, plans[0].needs)
    predictions = Predictions.gather(
        (
            number,
            job.also_predict,
            np.mean([one.also_predicted.logits for one in members if one.also_predicted], axis=0),
        )
        for number, (job, members) in enumerate(zip(jobs, trained, strict=True))
    )
    cases = plans[0].cohort.cases(predictions)
    metric = lead_objective(plans[0].space.settings.objective)
    scores, intervals = scores_with_intervals(cases, [metric])
    return Estimate(metric, scores[metric], *intervals[metric], patients=len(set(cases.patients)), method="nested")
