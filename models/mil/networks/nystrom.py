"""Self-attention in linear time, by the Nyström method (Xiong et al. 2021). Tensors are (heads, tokens, width)."""

import torch
from torch import Tensor

_INVERSE_ITERATIONS = 6
# The approximation takes two attentions between tokens and landmarks, and an inverse.
_EXACT_UP_TO_LANDMARKS_TIMES = 4


def attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries * queries.shape[-1] ** -0.5 @ keys.mT).softmax(dim=-1)


def nystrom_attention(queries: Tensor, keys: Tensor, values: Tensor, landmarks: int) -> Tensor:
    """Exact where that costs no more. The landmarks are the means of consecutive runs of tokens."""
    if keys.shape[1] <= _EXACT_UP_TO_LANDMARKS_TIMES * landmarks:
        return attention_weights(queries, keys) @ values
    positions = torch.arange(keys.shape[1], device=keys.device)
    runs = positions * landmarks // len(positions) == positions[:landmarks, None]
    averages = runs / runs.sum(dim=1, keepdim=True)
    query_marks, key_marks = averages @ queries, averages @ keys
    summary = attention_weights(query_marks, keys) @ values
    with torch.autocast(keys.device.type, enabled=False):
        summary = _pseudo_inverse(attention_weights(query_marks.float(), key_marks.float())) @ summary.float()
    return attention_weights(queries, key_marks) @ summary


def _pseudo_inverse(matrix: Tensor) -> Tensor:
    """The paper's third-order iteration, for matrices whose rows are positive and sum to 1."""
    identity = torch.eye(matrix.shape[-1], device=matrix.device)
    inverse = matrix.mT / matrix.sum(dim=1, keepdim=True).amax(dim=2, keepdim=True)
    for _ in range(_INVERSE_ITERATIONS):
        near_identity = matrix @ inverse
        series = 7 * identity - near_identity
        for coefficient in (15, 13):
            series = torch.baddbmm(identity, near_identity, series, beta=coefficient, alpha=-1)
        inverse = inverse @ series / 4
    return inverse
