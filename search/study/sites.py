"""Whether hospitals give the label away, and what the winner scores when they cannot."""

from typing import Any

import numpy as np

from ...data_io.errors import InputError
from ..compute.assignment import Assignment
from ..compute.jobs import Job, run_jobs
from ..errors import SearchFailed
from ..planning.plan import Plan, can_score
from ..planning.splits import DEFAULT_FOLDS, searchable_items, split_pool
from ..stats.predictions import Predictions
from ..stats.selection import lead_objective

_ERRORS_SAVED = 0.2


def site_signal(plan: Plan) -> dict[str, float] | None:
    """How often a patient's site alone gives the class, if that is well above the base rate."""
    dataset = plan.dataset
    if dataset.sites is None or plan.space.settings.evaluation.group_by == "site":
        return None
    pool = searchable_items(plan.folds)
    one_per_patient = pool[np.unique(dataset.patients[pool], return_index=True)[1]]
    labels = dataset.labels[one_per_patient]
    sites = np.unique(dataset.sites[one_per_patient], return_inverse=True)[1]
    own_vote = np.eye(len(dataset.classes))[labels]
    votes = np.zeros((sites.max() + 1, len(dataset.classes)))
    np.add.at(votes, sites, own_vote)
    shares = own_vote.mean(axis=0)
    # The site's other patients vote, and the overall shares settle a tie.
    accuracy = float(np.mean((votes[sites] - own_vote + shares).argmax(axis=1) == labels))
    base_rate = float(shares.max())
    telling = accuracy - base_rate >= _ERRORS_SAVED * (1 - base_rate)
    return {"site_accuracy": accuracy, "base_rate": base_rate} if telling else None


def score_with_sites_held_out(plan: Plan, config: dict[str, Any]) -> dict[str, Any]:
    """The config's metrics by cross-validation over sites, or the reason why there are none."""
    assert plan.dataset.sites is not None
    pool = searchable_items(plan.folds)
    count = min(DEFAULT_FOLDS, len(set(plan.dataset.sites[pool])))
    settings = plan.space.settings
    by_site = settings.evaluation.model_copy(update={"scheme": "k_fold", "splits": count, "group_by": "site"})
    too_few = {"problem": "The sites are too few to score with any held out, so site and class cannot be told apart."}
    try:
        folds = split_pool(plan.dataset, pool, plan.folds[0].test, by_site, settings.seed)
    except InputError:
        return too_few
    if not can_score(plan.dataset, folds, lead_objective(settings.objective)):
        return too_few
    try:
        (members,) = run_jobs([Job(Assignment.of(plan, folds), config)], plan.needs)
    except SearchFailed:
        return {"problem": "The winner failed to train with sites held out."}
    predictions = Predictions.gather((one.split, folds[one.split].validation, one.validation_logits) for one in members)
    return {"metrics": plan.cohort.cases(predictions).summary().metrics}
