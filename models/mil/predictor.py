"""A trained network applied to whole bags, in float32."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import vmap
from torch.nn.utils.rnn import pad_sequence

from ...data_io.dataset import Dataset, Indices
from ..task import Weights
from .layers import FastInference
from .network import NetworkConfig, Output
from .objective import Objective
from .registry import REGISTERED

NETWORK_PREFIX = "network."
STANDARDISER = "standardiser"
_VALUES_PER_GROUP = 2**19


class BagOutputs(NamedTuple):
    """A row per bag."""

    logits: Tensor
    embeddings: Tensor
    attention_entropy: Tensor
    """1 for uniform attention. NaN without attention, and for a bag of one instance."""


@dataclass(frozen=True)
class Predictor:
    module: nn.Module
    """In evaluation mode, on `device`."""
    standardiser: Tensor | None
    objective: Objective
    network: NetworkConfig
    device: torch.device

    def weights(self) -> Weights:
        tensors = self.module.state_dict(prefix=NETWORK_PREFIX)
        if self.standardiser is not None:
            tensors[STANDARDISER] = self.standardiser
        return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}

    @torch.no_grad()
    def predict(self, dataset: Dataset, items: Indices, embed: bool = False) -> BagOutputs:
        if len(items) == 0:
            return BagOutputs(torch.empty(0, len(dataset.classes)), torch.empty(0, 0), torch.empty(0))
        order = np.argsort(-dataset.shapes[items, 0], kind="stable")
        groups = [
            self._predict_group([torch.from_numpy(dataset.array(item)) for item in group], embed)
            for group in self._groups(dataset, np.asarray(items)[order].tolist())
        ]
        restore = torch.from_numpy(np.argsort(order))
        return BagOutputs(*(torch.cat(column).cpu()[restore] for column in zip(*groups, strict=True)))

    @torch.no_grad()
    def attention(self, bag: Tensor) -> Tensor | None:
        """(heads, instances), each row summing to 1. None if the network has no attention."""
        bags, masks = self._padded([bag])
        return self.module(bags[0], masks[0]).attention

    @torch.no_grad()
    def logits_alone(self, instances: Tensor) -> Tensor:
        """The logits of each instance as a bag of one."""
        (bag,), (mask,) = self._padded([instances])

        def logits(instance: Tensor) -> Tensor:
            return self.objective.reported(self.module(instance[None], mask[:1]).logits)

        return vmap(logits)(bag) if self.network.stackable else torch.stack([*map(logits, bag)])

    def _groups(self, dataset: Dataset, longest_first: list[int]) -> Iterator[list[int]]:
        start = 0
        while start < len(longest_first):
            fitting = _VALUES_PER_GROUP // int(dataset.shapes[longest_first[start]].prod())
            size = max(1, fitting) if self.network.stackable else 1
            yield longest_first[start : start + size]
            start += size

    def _predict_group(self, group: Sequence[Tensor], embed: bool) -> Sequence[Tensor]:
        bags, masks = self._padded(group)
        if len(group) == 1:
            with FastInference():
                return [values.unsqueeze(0) for values in self._predict_one(bags[0], masks[0], embed)]
        return vmap(self._predict_one)(bags, masks, embed=embed)

    def _predict_one(self, bag: Tensor, mask: Tensor, embed: bool) -> BagOutputs:
        output: Output = self.module(bag, mask)
        if output.attention is None:
            entropy = output.logits.new_full((), torch.nan)
        else:
            entropy = torch.special.entr(output.attention).sum(dim=-1).mean() / mask.sum().log()
        return BagOutputs(
            self.objective.reported(output.logits), output.embedding if embed else output.embedding[:0].clone(), entropy
        )

    def _padded(self, group: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        # A user's own module could write to its bag, so it gets a copy.
        as_stored = len(group) == 1 and self.standardiser is None and type(self.network) in REGISTERED
        bags = group[0][None] if as_stored else pad_sequence(list(group), batch_first=True)
        bags = bags.to(self.device, torch.float32)
        masks = torch.arange(bags.shape[1]) < torch.tensor([len(bag) for bag in group]).unsqueeze(1)
        if self.standardiser is not None:
            bags.sub_(self.standardiser[0]).mul_(self.standardiser[1])
        return bags, masks.to(self.device)
