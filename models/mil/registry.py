"""The networks and augmentations that a recipe can name. A new one is added to its union here."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from .augmentations.inter_mixup import InterMixup
from .augmentations.intra_mixup import IntraMixup
from .augmentations.noise import Noise
from .augmentations.none import NoAugmentation
from .augmentations.sampling import Sampling, SelectiveSampling
from .networks.dsmil import Dsmil

Networks = Dsmil
Augmentations = NoAugmentation | Sampling | SelectiveSampling | Noise | InterMixup | IntraMixup


def _named(settings: Any) -> Any:
    return {"name": Dsmil().name} | settings if isinstance(settings, dict) else settings


AnyNetwork = Annotated[Networks, Field(discriminator="name"), BeforeValidator(_named)]
AnyAugmentation = Annotated[Augmentations, Field(discriminator="name")]
