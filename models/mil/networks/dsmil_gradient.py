"""DSMIL's gradient for a whole stack, derived by hand. The tests hold it equal to autograd's.

On small bags, autograd and `vmap` cost more than the arithmetic; on large ones, their copies do.
Tensors have a leading axis over the splits, and `d_x` is the loss's derivative by `x`.
"""

import torch
from torch import Tensor, bmm

from ..batches import Batch
from ..layers import CastLayers, for_thin_products, thin_product, through_relu_, through_softmax, through_tanh_
from ..objective import Objective
from ..stack import Stack

# There is a vote for each pair of classes, so with more they cost more than they save.
_FEW_CLASSES = 3


class DsmilGradient:
    def __init__(self, stack: Stack, objective: Objective, dtype: torch.dtype, instance_weight: float) -> None:
        self._weights = stack.tensors
        self._gradients = stack.gradients
        self._objective = objective
        self._instance_weight = instance_weight
        self._split_numbers = torch.arange(len(stack.modules), device=stack.flat_weights.device).unsqueeze(1)
        self._query = None
        self._shares = [instance_weight]
        if instance_weight < 1:
            self._query = (_MlpQuery if "query.2.weight" in stack.tensors else _LinearQuery)(stack, dtype)
            self._shares.append(1 - instance_weight)
        self._slopes = objective.slopes(self._shares, stack.flat_weights.device)

    def __call__(self, batch: Batch, wants_loss: bool) -> Tensor | None:
        bags, weights, gradients = for_thin_products(batch.bags), self._weights, self._gradients
        scores, votes = self._scores(bags)
        # Padding repeats a real instance, so the maximum needs no mask.
        critical = scores.max(dim=2).indices.add_(self._split_numbers, alpha=bags.shape[1]).view(-1)
        critical_rows = _rows(bags, critical).float()
        streams = [(critical_rows * weights["instance.weight"]).sum(dim=2).add_(weights["instance.bias"])]
        if self._query is None:
            (d_instance,) = self._slopes(streams, batch.targets)
        else:
            similarity = self._query.similarity(batch.bags, critical, critical_rows)
            attention = torch.where(batch.mask.unsqueeze(1), similarity, -torch.inf).softmax(dim=2)
            embedding = thin_product(attention, bags) if votes is None else None
            streams.append(self._head_logits(attention, embedding, votes))
            d_instance, d_head = self._slopes(streams, batch.targets)
            d_similarity = through_softmax(self._through_head(d_head, bags, votes), attention)
            embedding = self._query.backward(d_similarity, bags, attention, embedding)
            gradients["head.bias"].copy_(d_head)
            torch.mul(d_head.unsqueeze(2), embedding.reshape(len(bags), 1, -1), out=gradients["head.weight"])
        if self._instance_weight > 0:
            gradients["instance.bias"].copy_(d_instance)
            torch.mul(d_instance.unsqueeze(2), critical_rows, out=gradients["instance.weight"])
        return self._loss(streams, batch.targets) if wants_loss else None

    def _scores(self, bags: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each instance's scores and, if classes are few, its votes: the head applied to it alone.

        The votes come almost free in this pass over the bags, and save a pass on the way back.
        """
        instance = self._weights["instance.weight"]
        splits, classes, features = instance.shape
        if self._query is None or classes > _FEW_CLASSES:
            return thin_product(instance, bags.mT), None
        head = self._weights["head.weight"].view(splits, -1, features)
        both = thin_product(torch.cat([instance, head], dim=1), bags.mT)
        return both[:, :classes], both[:, classes:].view(splits, classes, -1)

    def _head_logits(self, attention: Tensor, embedding: Tensor | None, votes: Tensor | None) -> Tensor:
        """The head is linear, so it gives the same from the pooled features as from the pooled votes."""
        pooled, weights = (attention, votes) if embedding is None else (embedding, self._weights["head.weight"])
        assert weights is not None
        return (pooled.view(len(pooled), 1, -1) * weights).sum(dim=2).add_(self._weights["head.bias"])

    def _through_head(self, d_head: Tensor, bags: Tensor, votes: Tensor | None) -> Tensor:
        """The derivative by the attention."""
        if votes is not None:
            return (d_head.unsqueeze(2) * votes).sum(dim=1).view(*d_head.shape, -1)
        d_embedding = bmm(d_head.unsqueeze(1), self._weights["head.weight"]).view(*d_head.shape, -1)
        return thin_product(d_embedding, bags.mT)

    def _loss(self, streams: list[Tensor], targets: Tensor) -> Tensor:
        logits = streams[-1].lerp(streams[0], self._instance_weight)
        return self._objective.loss(logits, list(zip(self._shares, streams, strict=True)), targets)


class _LinearQuery:
    """With query = W x + b, the similarity to q is x . (W^T q) plus a constant that the softmax ignores."""

    def __init__(self, stack: Stack, dtype: torch.dtype) -> None:
        self._weight, self._d_weight = stack.trained["query.0.weight"], stack.gradients["query.0.weight"]
        self._bias, self._d_bias = stack.trained["query.0.bias"].unsqueeze(1), stack.gradients["query.0.bias"]
        self._scale = self._weight.shape[1] ** -0.5

    def similarity(self, bags: Tensor, critical: Tensor, critical_rows: Tensor) -> Tensor:
        keys = torch.baddbmm(self._bias, critical_rows, self._weight.mT, beta=self._scale, alpha=self._scale)
        bags = for_thin_products(bags)
        self._saved = critical_rows, keys
        return thin_product(bmm(keys, self._weight), bags.mT)

    def backward(self, d_similarity: Tensor, thin_bags: Tensor, attention: Tensor, embedding: Tensor | None) -> Tensor:
        """Fill the query's gradients and return the embedding, which if still missing shares this pass."""
        critical_rows, keys = self._saved
        del self._saved
        if embedding is None:
            embedding, d_direction = thin_product(torch.cat([attention, d_similarity], 1), thin_bags).chunk(2, 1)
        else:
            d_direction = thin_product(d_similarity, thin_bags)
        d_queries = bmm(d_direction, self._weight.mT).mul_(self._scale)
        torch.sum(d_queries, dim=1, out=self._d_bias)
        bmm(torch.cat([keys, d_queries], 1).mT, torch.cat([d_direction, critical_rows], 1), out=self._d_weight)
        return embedding


class _MlpQuery:
    def __init__(self, stack: Stack, dtype: torch.dtype) -> None:
        self._layers = CastLayers(stack, dtype, ("query.0", "query.2"))
        self._scale = stack.trained["query.2.bias"].shape[1] ** -0.5

    def similarity(self, bags: Tensor, critical: Tensor, critical_rows: Tensor) -> Tensor:
        self._layers.load_weights()
        hidden = self._layers.forward("query.0", bags, "relu")
        queries = for_thin_products(self._layers.forward("query.2", hidden, "tanh"))
        keys = _rows(queries, critical)
        self._saved = bags, critical, hidden, queries, keys
        return thin_product(keys, queries.mT).mul_(self._scale)

    def backward(self, d_similarity: Tensor, thin_bags: Tensor, attention: Tensor, embedding: Tensor | None) -> Tensor:
        bags, critical, hidden, queries, keys = self._saved
        del self._saved
        d_products = d_similarity.mul_(self._scale).to(keys.dtype)
        d_queries = bmm(d_products.mT, keys)
        d_queries.flatten(0, 1).index_add_(0, critical, bmm(d_products, queries).flatten(0, 1))
        d_queries = through_tanh_(d_queries, queries).to(bags.dtype)
        self._layers.fill_gradients("query.2", d_queries, hidden)
        spent = queries if queries.dtype == hidden.dtype else None  # Reused as output: it is in the CPU's cache.
        d_hidden = through_relu_(self._layers.backward("query.2", d_queries, out=spent), hidden)
        self._layers.fill_gradients("query.0", d_hidden, bags)
        self._layers.store_gradients()
        return thin_product(attention, thin_bags) if embedding is None else embedding


def _rows(values: Tensor, positions: Tensor) -> Tensor:
    """The instances at `positions`, which count through the whole stack."""
    splits, _, width = values.shape
    return values.view(-1, width).index_select(0, positions).view(splits, -1, width)
