"""The training loss: cross-entropy, consistency between the views, and calibration terms."""

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..calibration import Calibration
from ..losses import dca, entropy, mmce, pairwise_kl, smooth_labels
from .network import MultiscaleModel


class BatchCalibration(Calibration):
    """Adds the methods that compare confidence with accuracy over a batch."""

    mmce: float = Field(default=0.0, ge=0)
    """The weight of the batch's maximum mean calibration error."""
    dca: float = Field(default=0.0, ge=0)
    """The weight of the difference between the batch's mean confidence and its accuracy."""


def loss_terms(
    model: MultiscaleModel,
    calibration: BatchCalibration,
    logits: Tensor,
    auxiliary: Tensor | None,
    targets: Tensor,
) -> dict[str, Tensor]:
    """`training_loss`, which is minimised, and the figures that help to read it."""
    smoothed = smooth_labels(targets, calibration.label_smoothing)
    loss = cross_entropy(logits, smoothed) + _calibration_penalty(calibration, logits, targets)
    if auxiliary is None:
        return {"training_loss": loss}
    consistency = pairwise_kl(auxiliary)
    supervised = cross_entropy(auxiliary.flatten(0, 1), smoothed.repeat(len(auxiliary), 1))
    return {
        "training_loss": loss + model.consistency_weight * consistency + model.auxiliary_weight * supervised,
        "consistency_loss": consistency,
        "auxiliary_entropy": entropy(auxiliary).mean(),
    }


def _calibration_penalty(calibration: BatchCalibration, logits: Tensor, targets: Tensor) -> Tensor:
    # Accuracy is judged on the targets before smoothing: smoothing does not make a label less certain.
    return (
        calibration.mmce * mmce(logits, targets)
        + calibration.dca * dca(logits, targets)
        - calibration.entropy_penalty * entropy(logits).mean()
    )
