"""Setting patients aside, with every class in proportion."""

import numpy as np
from numpy.typing import NDArray

from ..data_io.dataset import Indices


def stratified_positions(labels: Indices, patients: NDArray[np.str_] | Indices, *seed: int) -> NDArray[np.float64]:
    """A random position in [0, 1) for each item, shared by a patient's items.

    Each class's patients are spaced evenly, so any interval holds its share of every class, to within
    one patient. A patient with several labels counts for the rarest.
    """
    # RandomState's stream is frozen, so an exported config finds its splits under any later NumPy.
    random = np.random.RandomState(seed)
    names, patient_of = np.unique(patients, return_inverse=True)
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    strata = np.full(len(names), len(rarity))
    np.minimum.at(strata, patient_of, rarity[labels])
    positions = np.empty(len(names))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        positions[members] = (random.permutation(len(members)) + random.uniform()) / len(members)
    return positions[patient_of]
