"""Multiple instance learning. These names are all that a user's own network or augmentation needs."""

from .module_augmentation import AugmentationConfig
from .network import NetworkConfig, Output

__all__ = ["AugmentationConfig", "NetworkConfig", "Output"]
