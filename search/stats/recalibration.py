"""The scale and the intercepts that turn a network's logits into calibrated ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...data_io.dataset import Indices
from ...models.scores import Floats

_LOG_SPREAD_BOUNDS = (np.log(0.01), np.log(50))


@dataclass(frozen=True)
class Recalibration:
    temperature: float
    intercepts: tuple[float, ...]
    """One for each class. They undo class weights, which a temperature cannot."""

    def __call__(self, logits: NDArray[np.floating]) -> NDArray[np.float32]:
        return (logits.astype(np.float64) / self.temperature + self.intercepts).astype(np.float32)


def fit_recalibration(
    logits: NDArray[np.floating], labels: Indices, patients: Indices, cases: Indices
) -> Recalibration:
    """What makes the labels most likely. Rows that share a number in `cases` are averaged, as they are for scoring.

    The scale stays positive, so the order of the predictions is kept. The targets are softened as Platt's are:
    otherwise a few patients who all happen to be classified correctly would make the model certain.
    """
    from scipy.optimize import minimize  # Slow to import, and the first trials should not wait for it.
    from scipy.sparse import csr_array
    from scipy.special import softmax

    classes, (_, first_rows, case_of) = logits.shape[1], np.unique(cases, return_index=True, return_inverse=True)
    mean_of_case = csr_array((1 / np.bincount(case_of)[case_of], (case_of, np.arange(len(cases)))))
    share_of_case = mean_of_case.T.tocsr()
    doubt = np.array([1 / (len(np.unique(patients[labels == label])) + 2) for label in range(classes)])[:, None]
    targets = np.where(np.eye(classes, dtype=bool), 1 - doubt, doubt / (classes - 1))[labels[first_rows]]
    # Standardised, so that the fit does not depend on how far training has spread the logits.
    centred = logits.astype(np.float64) - logits.mean(axis=1, keepdims=True, dtype=np.float64)
    centre = centred.mean(axis=0)
    spread = max(float(np.sqrt(((centred - centre) ** 2).mean())), 1e-6)
    standard = (centred - centre) / spread

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        scaled = np.exp(parameters[0]) * standard
        of_rows = softmax(scaled + parameters[1:], axis=1)
        of_cases = np.maximum(mean_of_case @ of_rows, 1e-100)
        pull = of_rows * (share_of_case @ (targets / of_cases))
        by_logit = (of_rows * pull.sum(axis=1, keepdims=True) - pull) / len(targets)
        loss = -(targets * np.log(of_cases)).sum() / len(targets)
        return loss, np.array([(by_logit * scaled).sum(), *by_logit.sum(axis=0)])

    start, bounds = (
        np.array([np.log(0.5), *np.log(targets.mean(axis=0))]),
        [_LOG_SPREAD_BOUNDS] + classes * [(None, None)],
    )
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-6}).x
    temperature = spread / np.exp(best[0])
    intercepts = best[1:] - centre / temperature
    return Recalibration(float(temperature), tuple((intercepts - intercepts.mean()).tolist()))
