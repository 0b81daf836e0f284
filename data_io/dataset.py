"""A stored dataset: one version of its item table, perhaps narrowed to a target, and its memory-mapped arrays."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .array_file import MappedArrays
from .coordinates import Coordinates
from .errors import InputError, listing
from .hashing import content_hash, file_hash, fingerprint
from .ids import column_key, name_patients
from .import_log import Skipped
from .targets import LABEL_NAMES, Target, resolve_target, target_labels
from .versions import DESCRIPTION_FILE, ITEMS_FILE, UNREADABLE, Version, file_of, latest_version, side_columns

DATA_FILE = "data.arrow"
COORDINATES_FILE = "coordinates.arrow"
SIDES = ("train", "validation", "test")
_WITH_VERSION = re.compile(r"(.+)@(\d+)")

Kind = Literal["bags", "images"]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Fold:
    """A partition that came with the data. `validation` and `test` may be empty."""

    train: Indices
    validation: Indices
    test: Indices


def split_version(path: Path | str) -> tuple[Path, int | None]:
    """`DATASET@2` is the second version, unless a folder has that name."""
    whole = Path(path).expanduser()
    found = None if whole.exists() else _WITH_VERSION.fullmatch(str(whole))
    return (Path(found[1]), int(found[2])) if found else (whole, None)


def is_dataset(path: Path | str) -> bool:
    return (split_version(path)[0] / DESCRIPTION_FILE).is_file()


class Dataset:
    """Slides as bags of features, or images, addressed by their position.

    It is the latest version unless one is named. Without a `target` it holds every item, and `classes` and `labels`
    are the default target's. With one, it holds only the items that have one of that target's classes.
    """

    def __init__(self, path: Path | str, version: int | None = None, target: Target | None = None) -> None:
        if not is_dataset(path):
            raise InputError(
                f"{path} is not a dataset: it has no {DESCRIPTION_FILE}. Make one with `histotune ingest`."
            )
        folder, named = split_version(path)
        self.path, latest = folder.resolve(), latest_version(folder)
        self.version: int = next(number for number in (version, named, latest) if number is not None)
        if not 1 <= self.version <= latest:
            raise InputError(f"{folder} has no version {self.version}. Its latest is {latest}.")
        self.stored = Version(self.path, self.version)
        description = self.stored.description
        with self.stored.reading(DESCRIPTION_FILE):
            self.kind: Kind = description["kind"]
            self.classes: tuple[str, ...] = tuple(description["classes"])
            self.fingerprint: str = description["fingerprint"]
            self.synthetic: bool = description["synthetic"]
            self.provenance: dict[str, Any] = description["provenance"]
            self.rules = self.stored.rules
        self.target, self.rows, self._labels = target, self.stored.rows, self.stored.column("label")
        self._mappings: dict[str, MappedArrays] = {}
        if target:
            self._labels, classes = target_labels(self.stored, target)
            self.rows, self.classes = [row for row in self.rows if self._labels[row] is not None], tuple(classes)
            self.fingerprint = self._fingerprint()

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Path, int, Target | None]]:
        return Dataset, (self.path, self.version, self.target)

    def for_target(self, column: str | None = None, classes: Sequence[str] | None = None) -> "Dataset":
        """The items with a value in `column`, by default the dataset's target. `classes` selects and orders."""
        if self.target and column is None and classes is None:
            return self
        target = resolve_target(self.stored, column or (self.target and self.target.column), classes)
        return self if target == self.target else Dataset(self.path, self.version, target)

    def as_it_was(
        self, fingerprints: Collection[str], column: str | None, classes: Sequence[str] | None
    ) -> "Dataset | None":
        """The latest version up to this one in which that target has one of the fingerprints."""
        for number in range(self.version, 0, -1):
            version = self if number == self.version else Dataset(self.path, number)
            with suppress(InputError):
                if (narrowed := version.for_target(column, classes)).fingerprint in fingerprints:
                    return narrowed
        return None

    def column_like(self, target: str | None) -> str | None:
        """The column that has the name of another dataset's target. A name such as `label` could mean anything."""
        is_telling = target and (column_key(target) not in LABEL_NAMES or not self.rules.target)
        return self.rules.column_named(target) if target and is_telling else None

    def column(self, name: str) -> list[Any]:
        values = self._labels if name == "label" else self.stored.column(name)
        return [values[row] for row in self.rows]

    @property
    def items(self) -> pa.Table:
        """Who each item is."""
        names = ("id", "patient", "label", "site", "content_hash", *self._fold_columns)
        return pa.table({name: pa.array(self.column(name), pa.string()) for name in names})

    @property
    def address(self) -> str:
        """Names this version wherever a dataset's path is taken."""
        return f"{self.path}@{self.version}"

    @property
    def target_name(self) -> str | None:
        return self.target.column if self.target else self.rules.target

    @cached_property
    def skipped(self) -> tuple[Skipped, ...]:
        return tuple(Skipped(**entry) for entry in self.stored.description["skipped"])

    @cached_property
    def ids(self) -> list[str]:
        return self.column("id")

    @cached_property
    def content_hashes(self) -> list[str]:
        return self.column("content_hash")

    @cached_property
    def patients(self) -> NDArray[np.str_]:
        return np.array(self.column("patient"))

    @cached_property
    def has_patients(self) -> bool:
        """Whether every item's patient is known. Where one is not, `patients` has the item's own id."""
        if "patients_known" in self.provenance:
            return self.provenance["patients_known"]
        return bool(self.provenance.get("bag_per_patient")) or name_patients(self.ids, self.patients.tolist())

    @cached_property
    def stated_sites(self) -> NDArray[np.str_]:
        """Each item's hospital, empty where it is unknown."""
        return np.array([site or "" for site in self.column("site")])

    @cached_property
    def sites(self) -> NDArray[np.str_] | None:
        """Each item's hospital, or None unless all are known."""
        return self.stated_sites if all(self.stated_sites) else None

    @cached_property
    def labels(self) -> Indices:
        """Positions in `classes`."""
        names = self.column("label")
        if None in names:
            raise InputError(f"{self.path} has items with no label. `for_target()` gives those that have one.")
        position = {name: index for index, name in enumerate(self.classes)}
        return np.array([position[name] for name in names], dtype=np.int64)

    @cached_property
    def shapes(self) -> Indices:
        """A row per item: (instances, features) for bags, (height, width, channels) for images."""
        return np.array(self.column("shape"), dtype=np.int64)

    @property
    def feature_dim(self) -> int:
        return int(self.shapes[0, -1])

    @cached_property
    def folds(self) -> tuple[Fold, ...]:
        """The partitions that came with the data. Train and test folders give one."""
        parts = (np.array(self.column(name)) for name in self._fold_columns)
        return tuple(Fold(*(np.flatnonzero(part == side) for side in SIDES)) for part in parts)

    @property
    def has_own_splits(self) -> bool:
        """Whether the data came with more than a test part: several folds, or a validation part."""
        return len(self.folds) > 1 or any(len(fold.validation) for fold in self.folds)

    def array(self, item: int) -> NDArray[Any]:
        """The item's features (float16 or float32) or pixels (uint8): a view of the mapping, not a copy.

        Do not write to it: under a memory limit, or when the dataset exceeds memory, it is read-only.
        """
        row = self.rows[item]
        return self._mapped(DATA_FILE, row)[self.stored.column("batch")[row]].reshape(self.shapes[item])

    def coordinates(self, item: int) -> Coordinates | None:
        """Where the bag's patches lie, or None if its file did not say."""
        row = self.rows[item]
        frame = self.stored.column("coordinates")[row]
        if frame is None:
            return None
        xy = self._mapped(COORDINATES_FILE, row)[frame["batch"]].reshape(-1, 2)
        return Coordinates(xy, frame["unit"], frame["anchor"], frame["patch_side"])

    def verify(self) -> None:
        """Read everything, and raise an InputError that names whatever no longer matches its hash."""
        whole = Dataset(self.path, self.version) if self.target else self
        with self.stored.reading(ITEMS_FILE):
            is_intact = self.stored.first.get("items_hash") in (None, file_hash(self.path / ITEMS_FILE))
            if not is_intact or whole._fingerprint() != whole.fingerprint:
                raise self.stored.damage(f"{ITEMS_FILE} does not match the fingerprint in {DESCRIPTION_FILE}")
        damaged = [name for item, name in enumerate(self.ids) if not self._is_intact(item)]
        if damaged:
            raise self.stored.damage(f"the stored values of {listing(damaged)} do not match their hashes")

    def summary(self) -> dict[str, Any]:
        """What `histotune inspect --json` prints."""
        from .summary import summarise  # It is written in terms of this class.

        return summarise(self)

    @property
    def _fold_columns(self) -> list[str]:
        return side_columns(self.stored.description["folds"])

    def _fingerprint(self) -> str:
        return fingerprint(self.column, self.classes, len(self._fold_columns), self.rules.columns)

    def _is_intact(self, item: int) -> bool:
        try:
            placed = self.coordinates(item)
            if placed and content_hash(placed.xy) != self.stored.column("coordinates")[self.rows[item]]["hash"]:
                return False
            return content_hash(self.array(item)) == self.content_hashes[item]
        except UNREADABLE:
            return False

    def _mapped(self, kind_of_file: str, row: int) -> MappedArrays:
        name = file_of(self.stored.column("added_in")[row] or 1, kind_of_file)
        if name not in self._mappings:
            with self.stored.reading(name):
                self._mappings[name] = MappedArrays(self.path / name)
        return self._mappings[name]
