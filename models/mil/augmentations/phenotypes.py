"""PseMix's clusters of the instances within each bag. They depend on that bag alone, and are kept with the store."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ....data_io.dataset import Indices
from ..store import BagStore

_REFINEMENTS = 8
_UNKNOWN = 255

_known: WeakKeyDictionary[BagStore, dict[int, NDArray[np.uint8]]] = WeakKeyDictionary()


def phenotypes_of(rows: Indices, store: BagStore, clusters: int) -> NDArray[np.uint8]:
    """The cluster of each of the numbered `rows`, among at most `clusters` in its bag."""
    if clusters == 1:
        return np.zeros(len(rows), np.uint8)
    tables = _known.setdefault(store, {})
    if clusters not in tables:
        tables[clusters] = np.full(store.lengths.sum(), _UNKNOWN, np.uint8)
    table = tables[clusters]
    for item in np.unique(np.searchsorted(store.starts, rows[table[rows] == _UNKNOWN], side="right") - 1).tolist():
        table[store.starts[item] :][: store.lengths[item]] = _cluster(store.dataset.array(item), clusters)
    return table[rows]


def _cluster(bag: NDArray[np.floating], clusters: int) -> Indices:
    """Quantiles of the cosine similarity to the bag's mean, refined by k-means under that similarity."""
    bag = bag.astype(np.float32, copy=False)
    ranks = np.argsort(np.argsort(_unit(bag) @ bag.mean(axis=0), kind="stable"))
    assigned = ranks * clusters // len(bag)
    for _ in range(_REFINEMENTS):
        members = (np.unique(assigned)[:, None] == assigned).astype(np.float32)
        assigned = (bag @ _unit(members @ bag).T).argmax(axis=1)
    return assigned


def _unit(rows: NDArray[np.floating]) -> NDArray[np.floating]:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
