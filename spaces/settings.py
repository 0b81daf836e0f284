"""The part of a space file that steers the search rather than the training."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ..models.config import Config, OneOrMany
from ..models.metrics import ObjectiveName
from ..models.scores import ECE_BINS

MAX_TRIALS = 100_000
EXPORT_FORMAT = 2
Share = Annotated[float, Field(gt=0, le=0.5)]


class Evaluation(Config):
    scheme: Literal["auto", "repeated_holdout", "k_fold", "provided"] = "auto"
    """`auto` is `provided` if the dataset came with validation parts or several folds, else `repeated_holdout`."""
    splits: int | None = Field(default=None, ge=1, le=1000)
    """By default 32 for MIL and 5 under `k_fold`. Images get 5, or 1 if that holds out 30 of the rarest class."""
    validation: Share = 0.2
    """The share of patients that a split holds out."""
    test: Literal["auto", "none"] | Share = "auto"
    """`auto` keeps the dataset's test part, else seals 20% if that holds 30 of the rarest class, else nothing."""
    group_by: Literal["patient", "site", "item"] = "patient"
    """What is never on both sides of a split. `item` says that an item without a known patient is its own."""
    score_by: Literal["auto", "slide", "patient"] = "auto"
    """`patient` averages a patient's probabilities before scoring. `auto` does so where each has one label."""
    recalibrate: bool = True
    """Score trials with the scale and intercept that the final model gets. `false` scores them as they were trained."""
    ece_bins: int = Field(default=ECE_BINS, ge=1, le=1000)
    """The number of equal confidence bins."""
    nested: int | None = Field(default=None, ge=2, le=100)
    """Repeat the whole search inside this many outer folds, for an exact estimate."""

    def ignored(self) -> dict[str, str]:
        if self.scheme == "k_fold":
            return {"validation": "k_fold holds out one fold of `splits`"}
        if self.scheme == "provided":
            settled = ("splits", "test") if self.group_by == "item" else ("splits", "test", "group_by")
            return dict.fromkeys(settled, "the provided folds settle it")
        return {}


class Origin(Config):
    """Where an exported config came from, so that a rerun can repeat it or say why not."""

    dataset: str
    fingerprint: str
    splits: str
    """A hash of the splits, which follow from the dataset, `parts`, `evaluation` and `seed`."""
    run: str
    trial: int
    recipe: str
    """A hash of the recipe as it was exported."""
    block_ends: tuple[int, ...]
    """Which splits trained together. Stacking with other splits changes floating-point rounding."""
    validation: dict[str, float]
    versions: dict[str, str]
    datasets: dict[str, dict[str, str]] = Field(default_factory=dict)
    """After a search over several: the `path` and `fingerprint` of each that these recipes name."""
    code: dict[str, str] = Field(default_factory=dict)
    """A hash of each of the user's own files."""
    fold_winners: tuple[dict[str, Any], ...] = ()
    """Where provided folds overlap: for each fold, the recipe that did best on its own validation part."""
    is_blind: bool = False
    """Where provided folds overlap: whether no fold's test labels had a say in the recipe that it is tested with."""
    format_version: int = 1
    target: str | None = None
    test: Literal["auto", "none"] | Share | None = None
    """`evaluation.test` as the search settled it."""
    parts: str | None = None
    """A letter for each item: `d` if it was for development, `t` if for the test, and `x` if for neither."""
    chosen_by: str | None = None
    """Hashes of the patients and slides that chose the config."""


class Settings(Config):
    task: Literal["mil", "multiscale"] = "mil"
    """Bags of features, or images."""
    objective: Annotated[tuple[ObjectiveName, ...], OneOrMany] = ("auc",)
    """One metric, or several for a Pareto front."""
    target: str | None = None
    """The column to predict. By default the dataset's own. Patients without a value are left out."""
    classes: tuple[str, ...] | None = None
    """The target's classes to keep, in order. By default all."""
    positive: str | None = None
    """Of two classes. By default the second of `--classes`, else the obvious one of a known pair, else the rarer."""
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    """How configs are proposed. `grid` takes only `choice`, `int` and `one_of`."""
    pruning: bool = True
    """Stop trials that are clearly behind."""
    baseline: bool | dict[str, Any] = True
    """First try the space's fixed values with defaults and no augmentation. A mapping changes that recipe."""
    trials: int | None = Field(default=None, ge=1, le=MAX_TRIALS)
    """By default 60, or the whole grid."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """For the splits, the sampler and all training."""
    evaluation: Evaluation = Evaluation()
    origin: Origin | None = None

    @field_validator("target", "classes", "positive", mode="before")
    @classmethod
    def _names_as_text(cls, given: object) -> object:
        """YAML reads the names 1 and true as a number and a truth value."""
        if isinstance(given, list | tuple):
            return tuple(map(cls._names_as_text, given))
        return str(given) if isinstance(given, int | float) else given

    @field_validator("objective")
    @classmethod
    def _some_and_distinct(cls, objective: tuple[ObjectiveName, ...]) -> tuple[ObjectiveName, ...]:
        if not objective or len(set(objective)) < len(objective):
            raise ValueError("give one metric, or a list of different ones")
        return objective
