"""Calibration settings that both tasks share."""

from pydantic import Field

from .config import Config


class Calibration(Config):
    temperature_scaling: bool = False
    """Divide the logits by a temperature, fitted on training patients that are kept from the network."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    """The share of each target that is spread evenly over the classes."""
    entropy_penalty: float = Field(default=0.0, ge=0)
    """The weight with which the prediction's entropy is subtracted from the loss."""
