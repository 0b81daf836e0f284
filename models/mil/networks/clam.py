"""Clustering-constrained attention MIL (Lu et al. 2021)."""

from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from ..network import Output
from .abmil import AttentionNetwork, AttentionPooling
from .clam_clustering import Clustering
from .clam_gradient import ClamGradient


class Clam(AttentionPooling):
    gated: ClassVar[bool] = True
    gradient_type = ClamGradient

    dropout: float = Field(default=0.25, ge=0, lt=1)
    """The chance that a unit of an instance's embedding is dropped in training."""
    clustering_weight: float = Field(default=0.4, ge=0)
    """The weight of the instance clustering loss, where the bag's loss has 1. The paper's 0.3 to 0.7 is 0.43."""
    clustered_instances: int = Field(default=8, ge=1)
    """How many of the most attended instances are clustered, and of the least. At most half of a bag."""
    subtyping: bool = True
    """The classes exclude each other, so a bag's most attended instances are negatives for the other classes."""

    def ignored(self) -> dict[str, str]:
        unused = ("clustered_instances", "subtyping") if self.clustering_weight == 0 else ()
        return super().ignored() | dict.fromkeys(unused, "a clustering_weight of 0 leaves out the clustering")

    def build(self, features: int, classes: int) -> nn.Module:
        return ClamNetwork(self, features, classes)


class ClamSb(Clam):
    """CLAM with a single attention branch: gated attention, and a loss that clusters the extreme instances."""

    name: Literal["clam_sb"] = "clam_sb"


class ClamMb(Clam):
    """CLAM with an attention branch, and so a pooled vector, for each class."""

    branch_per_class: ClassVar[bool] = True

    name: Literal["clam_mb"] = "clam_mb"


class ClamNetwork(AttentionNetwork):
    def __init__(self, config: Clam, features: int, classes: int) -> None:
        super().__init__(config, features, classes, branches=classes if config.branch_per_class else 1)
        self.clustering = None
        if config.clustering_weight:
            self.clustering = Clustering(
                self.width, classes, config.clustering_weight, config.clustered_instances, config.subtyping
            )

    def pool(self, hidden: Tensor, mask: Tensor) -> Output:
        scores = self.scores(hidden)
        output = self.attend_by(scores, hidden, mask)
        if self.clustering is None or not self.training:
            return output
        return replace(output, auxiliary_loss=self.clustering(scores, hidden, mask))
