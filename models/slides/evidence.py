"""How much each patch of a bag speaks for a class.

Attention alone says where a network looked and not what it saw there. DSMIL's is often nearly uniform, and then
ranks patches at random, although its classifier tells them apart.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import vmap

from ..mil.predictor import Predictor
from ..mil.recipe import MilRecipe
from ..task import Weights

ATTENTION, EVIDENCE = "attention", "evidence"
_INSTANCES_TOGETHER = 1024


@torch.no_grad()
def patch_values(
    recipe: MilRecipe, members: Sequence[Weights], classes: int, bag: NDArray[Any], target: int, device: str
) -> dict[str, NDArray[np.float32]]:
    """The members' mean of each measure, with the one that best ranks the patches first.

    Evidence is the log-odds of `target` for a patch alone, less their mean over the bag, times the patch's attention
    relative to uniform. A network that cannot be stacked would take minutes for it, and gives only its attention.
    """
    instances, values = torch.tensor(bag), {EVIDENCE: [], ATTENTION: []}
    for weights in members:
        predictor = recipe._predictor(weights, bag.shape[1], classes, device)
        heads, weight = predictor.attention(instances), 1
        if heads is not None:
            values[ATTENTION].append(heads[target] if recipe.model.branch_per_class else heads.mean(dim=0))
            weight = len(bag) * values[ATTENTION][-1]
        if predictor.stackable or heads is None:
            logits = torch.cat([_alone(predictor, part) for part in instances.split(_INSTANCES_TOGETHER)])
            odds = logits[:, target] - logits[:, torch.arange(classes) != target].logsumexp(dim=1)
            values[EVIDENCE].append(weight * (odds - odds.mean()))
    return {name: torch.stack(found).mean(dim=0).cpu().numpy() for name, found in values.items() if found}


def _alone(predictor: Predictor, instances: Tensor) -> Tensor:
    """The logits of each instance as a bag of one."""
    (bag,), (mask,) = predictor._padded([instances])

    def logits(instance: Tensor) -> Tensor:
        return predictor.objective.reported(predictor.module(instance[None], mask[:1]).logits)

    return vmap(logits)(bag) if predictor.stackable else torch.stack([*map(logits, bag)])
