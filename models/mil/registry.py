"""The networks and augmentations that a recipe can name. A new one is added to its union here."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from .augmentations.feature_dropout import FeatureDropout
from .augmentations.inter_mixup import InterMixup
from .augmentations.intra_mixup import IntraMixup
from .augmentations.noise import Noise
from .augmentations.none import NoAugmentation
from .augmentations.psemix import Psemix
from .augmentations.sampling import Sampling, SelectiveSampling
from .networks.abmil import Abmil, GatedAbmil
from .networks.clam import ClamMb, ClamSb
from .networks.dsmil import Dsmil
from .networks.pooling import MaxPooling, MeanPooling
from .networks.transmil import Transmil

Networks = Dsmil | MeanPooling | MaxPooling | Abmil | GatedAbmil | ClamSb | ClamMb | Transmil
Augmentations = (
    NoAugmentation | Sampling | SelectiveSampling | Noise | FeatureDropout | InterMixup | IntraMixup | Psemix
)
REGISTERED = (*get_args(Networks), *get_args(Augmentations))


def _named(settings: Any) -> Any:
    return {"name": Dsmil().name} | settings if isinstance(settings, dict) else settings


BY_NAME = Field(discriminator="name")
DSMIL_IF_UNNAMED = BeforeValidator(_named)
AnyNetwork = Annotated[Networks, BY_NAME, DSMIL_IF_UNNAMED]
AnyAugmentation = Annotated[Augmentations, BY_NAME]
