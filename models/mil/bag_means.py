"""A shortcut for a network that reads only a bag's mean: unless the bag is augmented, that never changes."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from .part import TrainingPart
from .plan import Augmentation, Bags, FormulaInputs, Rows
from .store import BagStore

_known: WeakKeyDictionary[BagStore, dict[int, Tensor]] = WeakKeyDictionary()


class BagMeans(Augmentation):
    """Replaces each stored bag with one instance, its mean, which is kept with the store."""

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        store, origins = part.store, bags.rows.origins[bags.starts]
        items, known = np.searchsorted(store.starts, origins).tolist(), _known.setdefault(store, {})
        for item in set(items) - known.keys():
            mean = torch.from_numpy(store.dataset.array(item)).mean(dim=0, dtype=torch.float32)
            known[item] = mean.to(store.device, store.dtype)
        means = torch.stack([known[item] for item in items])
        return Bags(Rows(FormulaInputs.given, (means, origins)), np.ones_like(bags.lengths), bags.targets)
