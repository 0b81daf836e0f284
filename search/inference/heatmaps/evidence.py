"""How much each patch of a bag speaks for a class.

Attention alone says where a network looked and not what it saw there. DSMIL's is often nearly uniform, and then
ranks patches at random, although its classifier tells them apart.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ....models.mil.predictor import Predictor

ATTENTION, EVIDENCE = "attention", "evidence"
_INSTANCES_TOGETHER = 1024


@torch.no_grad()
def patch_values(members: Sequence[Predictor], bag: NDArray[Any], target: int) -> dict[str, NDArray[np.float32]]:
    """The members' mean of each measure, with the one that best ranks the patches first.

    Evidence is the log-odds of `target` for a patch alone, less their mean over the bag, times the patch's attention
    relative to uniform. A network that cannot be stacked would take minutes for it, and gives only its attention.
    """
    instances, values = torch.tensor(bag), {EVIDENCE: [], ATTENTION: []}
    for predictor in members:
        heads, weight = predictor.attention(instances), 1
        if heads is not None:
            values[ATTENTION].append(heads[target] if predictor.network.branch_per_class else heads.mean(dim=0))
            weight = len(bag) * values[ATTENTION][-1]
        if predictor.network.stackable or heads is None:
            logits = torch.cat([predictor.logits_alone(part) for part in instances.split(_INSTANCES_TOGETHER)])
            odds = logits[:, target] - logits[:, torch.arange(logits.shape[1]) != target].logsumexp(dim=1)
            values[EVIDENCE].append(weight * (odds - odds.mean()))
    return {name: torch.stack(found).mean(dim=0).cpu().numpy() for name, found in values.items() if found}
