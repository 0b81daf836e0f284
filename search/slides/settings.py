"""How slides become features. The settings are all that a later slide needs to be treated alike."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from ...data_io.errors import InputError
from ...data_io.slides.resolution import COARSEST_MPP, FINEST_MPP
from ...models.config import Config
from ...models.precision import Precision


class Extraction(Config):
    """The defaults are those of the MixUp-MIL paper."""

    encoder: str = "resnet18.tv_in1k"
    weights: str | None = None
    """A local file or folder, in place of the hub's weights."""
    weights_hash: str | None = None
    patches: int | None = Field(default=1024, ge=1, le=1_000_000)
    """How many to place at random. None takes the whole grid."""
    patch_size: int = Field(default=256, ge=16, le=2048)
    target_mpp: float = Field(default=0.345, ge=FINEST_MPP, le=COARSEST_MPP)
    min_tissue: float = Field(default=0.75, ge=0, le=1)
    tissue_threshold: int | None = Field(default=None, ge=1, le=255)
    stain: Literal["none", "macenko"] = "none"
    precision: Precision = "auto"
    seed: int = Field(default=0, ge=0)
    version: Literal[1] = 1
    """Goes up whenever the same settings come to give other features."""

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """An option that is None keeps its default. `grid` stands for no limit on `patches`."""
        given = {name: value for name, value in options.items() if value is not None}
        if given.pop("grid", False):
            if clashing := [f"--{name}" for name in ("patches", "seed") if name in given]:
                raise InputError(f"--grid takes every patch, so {' and '.join(clashing)} would have no effect.")
            given["patches"] = None
        try:
            return cls(**given)
        except ValidationError as error:
            problems = [
                f"--{str(problem['loc'][0]).replace('_', '-')} is {problem['input']!r}. {problem['msg']}."
                if problem["loc"]
                else problem["msg"]
                for problem in error.errors()
            ]
            raise InputError(*problems) from error

    def identity(self) -> dict[str, Any]:
        """What the features depend on. Where the weights lie is no part of it."""
        return self.model_dump(exclude={"weights"})

    def provenance(self) -> dict[str, Any]:
        """What a dataset records of it."""
        shared = {"encoder": self.encoder, "patch_size": self.patch_size, "mpp": self.target_mpp}
        return shared | {"extraction": self.model_dump()}


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """How two stored extractions differ, in the ways that change what a feature means."""
    keys = ("encoder", "weights_hash", "patch_size", "target_mpp", "stain", "version")
    return [f"{key} {ours.get(key)!r} against {theirs.get(key)!r}" for key in keys if ours.get(key) != theirs.get(key)]
