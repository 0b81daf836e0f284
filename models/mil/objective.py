"""The training loss, and the probabilities that go with it. Logits and targets are (..., classes)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..calibration import Calibration
from ..losses import entropy, smooth_labels

LossForm = Literal["binary_cross_entropy", "cross_entropy"]
Streams = Sequence[tuple[float, Tensor]]
Slopes = Callable[[Sequence[Tensor], Tensor], Sequence[Tensor]]


@dataclass(frozen=True)
class Objective:
    """Targets are weighted: a bag's entries sum to its weight in the loss, which is 1 by default."""

    form: LossForm
    calibration: Calibration

    def reported(self, logits: Tensor) -> Tensor:
        """Logits whose softmax gives the probabilities.

        Each one-vs-rest logit is a log-odds by itself, and a softmax over two of them would double it.
        So the sigmoids are normalised instead.
        """
        return logsigmoid(logits) if self.form == "binary_cross_entropy" else logits

    def loss(self, logits: Tensor, streams: Streams, targets: Tensor) -> Tensor:
        """Each bag's loss: the streams' weighted fit, less the reward for the entropy of `logits`."""
        weights = targets.sum(dim=-1, keepdim=True)
        labels = smooth_labels(targets / weights, self.calibration.label_smoothing)
        loss = torch.stack([share * self._misfit(stream, labels) for share, stream in streams]).sum(dim=0)
        if self.calibration.entropy_penalty:
            loss = loss + self._penalty(logits)
        return loss * weights.squeeze(-1)

    def slopes(self, shares: Sequence[float], device: torch.device) -> Slopes:
        """`loss`'s derivative by each stream, where the logits are the streams' sum weighted by `shares`."""
        share = torch.tensor(shares, device=device).view(-1, 1, 1)

        def slopes(streams: Sequence[Tensor], targets: Tensor) -> Sequence[Tensor]:
            logits = torch.stack(list(streams))
            weights = targets.sum(dim=-1, keepdim=True)
            if self.calibration.label_smoothing:
                targets = smooth_labels(targets / weights, self.calibration.label_smoothing) * weights
            if self.form == "cross_entropy":
                slope = logits.softmax(dim=-1).mul_(weights).sub_(targets)
            else:
                slope = logits.sigmoid().mul_(weights).sub_(targets).div_(targets.shape[-1])
            if self.calibration.entropy_penalty:
                slope += self._penalty_slope((share * logits).sum(dim=0)) * weights
            return slope.mul_(share).unbind()

        return slopes

    def _penalty_slope(self, logits: Tensor) -> Tensor:
        reported = self.reported(logits)
        log_probabilities = reported.log_softmax(dim=-1)
        slope = log_probabilities.exp() * (log_probabilities + entropy(reported).unsqueeze(-1))
        through_reported = (-logits).sigmoid() if self.form == "binary_cross_entropy" else 1
        return self.calibration.entropy_penalty * slope * through_reported

    def _misfit(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.form == "cross_entropy":
            return -(labels * logits.log_softmax(dim=-1)).sum(dim=-1)
        return ((1 - labels) * logits - logsigmoid(logits)).mean(dim=-1)

    def _penalty(self, logits: Tensor) -> Tensor:
        return -self.calibration.entropy_penalty * entropy(self.reported(logits))
