"""Whether hospitals give the label away."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from ...data_io.dataset import Indices
from ...models.holdout import stratified_positions
from ...models.scores import Scores
from .plan import Plan
from .splits import searchable_items

_TELLING_AUC = 0.6
_FALSE_ALARMS = 0.025
_FOLDS, _REPEATS, _STREAM = 5, 4, 5
# A site's share of a class starts from the cohort's, with the weight of this many patients.
_PRIOR_PATIENTS = 2


def site_auc(plan: Plan) -> float | None:
    """The out-of-fold AUC of the site alone, for the class that it tells best. None unless it tells any.

    Unknown sites count as one more, since a missing site can give the label away too.
    """
    dataset, pool = plan.dataset, searchable_items(plan.folds)
    if plan.space.settings.evaluation.group_by == "site" or len(set(dataset.stated_sites[pool])) < 2:
        return None
    keys = np.rec.fromarrays([dataset.patients[pool], dataset.labels[pool]])
    items = pool[np.unique(keys, return_index=True)[1]]
    labels, sites = dataset.labels[items], np.unique(dataset.stated_sites[items], return_inverse=True)[1]
    folds = [
        (stratified_positions(labels, dataset.patients[items], _STREAM, repeat) * _FOLDS).astype(int)
        for repeat in range(_REPEATS)
    ]
    classes = [1] if len(dataset.classes) == 2 else range(len(dataset.classes))
    critical = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(classes))
    telling = []
    for is_class in (labels == label for label in classes):
        if (pairs := is_class.sum() * (~is_class).sum()) == 0:
            continue
        auc = float(np.mean([_out_of_fold_auc(is_class, sites, fold_of) for fold_of in folds]))
        spread_by_chance = np.sqrt((len(labels) + 1) / (12 * pairs))
        if auc >= max(_TELLING_AUC, 0.5 + critical * spread_by_chance):
            telling.append(auc)
    return max(telling, default=None)


def _out_of_fold_auc(is_class: NDArray[np.bool_], sites: Indices, fold_of: Indices) -> float:
    risk = np.empty(len(sites))
    for fold in np.unique(fold_of):
        others = fold_of != fold
        counts = (np.bincount(sites[others], weights, sites.max() + 1) for weights in (is_class[others], None))
        of_class, in_all = counts
        shares = (of_class + _PRIOR_PATIENTS * is_class.mean()) / (in_all + _PRIOR_PATIENTS)
        risk[~others] = shares[sites[~others]]
    return Scores(is_class.astype(np.int64), np.stack([1 - risk, risk], axis=1), models=fold_of)["auc"][0]
