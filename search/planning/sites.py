"""Whether hospitals give the label away."""

from dataclasses import dataclass

import numpy as np

from .plan import Plan
from .splits import searchable_items

_ERRORS_SAVED = 0.2


@dataclass(frozen=True)
class SiteSignal:
    site_accuracy: float
    """How often the site's other patients give a patient's class."""
    base_rate: float


def site_signal(plan: Plan) -> SiteSignal | None:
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
    return SiteSignal(accuracy, base_rate) if telling else None
