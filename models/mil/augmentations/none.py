"""The baseline."""

from typing import Literal

from ..part import TrainingPart
from ..plan import Augmentation, Bags


class NoAugmentation(Augmentation):
    """Bags as they are stored."""

    name: Literal["none"] = "none"

    def apply(self, bags: Bags, part: TrainingPart) -> Bags:
        return bags
