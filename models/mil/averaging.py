"""Stochastic weight averaging (Izmailov et al. 2018), over the last steps of training."""

from torch import Tensor


class TailAverage:
    """Follows `weights` through the last `share` of `steps`, and at the end overwrites them with their mean."""

    def __init__(self, weights: Tensor, steps: int, share: float) -> None:
        self._weights = weights
        self._tail = round(share * steps)
        self._taken = self._tail - steps
        self._mean = weights.clone() if self._tail > 1 else None

    def after_step(self) -> None:
        self._taken += 1
        if self._mean is not None and self._taken > 0:
            self._mean.lerp_(self._weights, 1 / self._taken)
            if self._taken == self._tail:
                self._weights.copy_(self._mean)
