"""A stored dataset: its description, its item table and its memory-mapped arrays."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .array_file import MappedArrays
from .coordinates import Coordinates
from .errors import InputError, counted, listing
from .hashing import content_hash, fingerprint
from .ids import name_patients
from .import_log import Skipped
from .table_file import fold_columns, read_arrow

FORMAT_VERSION = 1
DESCRIPTION_FILE = "dataset.json"
ITEMS_FILE = "items.arrow"
DATA_FILE = "data.arrow"
COORDINATES_FILE = "coordinates.arrow"
SIDES = ("train", "validation", "test")

_UNREADABLE = (OSError, ValueError, LookupError, TypeError, pa.ArrowException)

Kind = Literal["bags", "images"]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Fold:
    """A partition that came with the data. `validation` and `test` may be empty."""

    train: Indices
    validation: Indices
    test: Indices


class Dataset:
    """Slides as bags of features, or images. Items are addressed by their row in `items.arrow`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().resolve()
        if not (self.path / DESCRIPTION_FILE).is_file():
            raise InputError(
                f"{path} is not a dataset: it has no {DESCRIPTION_FILE}. Make one with `histotune ingest`."
            )
        with self._reading(DESCRIPTION_FILE):
            description = json.loads((self.path / DESCRIPTION_FILE).read_bytes())
            if description["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has dataset format {description['format_version']}, and this histotune reads "
                    f"formats up to {FORMAT_VERSION}. Upgrade histotune."
                )
            self.kind: Kind = description["kind"]
            self.classes: tuple[str, ...] = tuple(description["classes"])
            self.fingerprint: str = description["fingerprint"]
            self.synthetic: bool = description["synthetic"]
            self.provenance: dict[str, Any] = description["provenance"]
            self.skipped = tuple(Skipped(**entry) for entry in description["skipped"])
            self._import_notes: list[str] = list(description["notes"])
        with self._reading(ITEMS_FILE):
            self.items = read_arrow(self.path / ITEMS_FILE)
            self.items.validate(full=True)

    def __len__(self) -> int:
        return self.items.num_rows

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Path]]:
        return Dataset, (self.path,)

    @cached_property
    def ids(self) -> list[str]:
        return self.items["id"].to_pylist()

    @cached_property
    def content_hashes(self) -> list[str]:
        return self.items["content_hash"].to_pylist()

    @cached_property
    def patients(self) -> NDArray[np.str_]:
        return np.array(self.items["patient"].to_pylist())

    @cached_property
    def has_patients(self) -> bool:
        """Whether every item's patient is known. Where one is not, `patients` has the item's own id."""
        if "patients_known" in self.provenance:
            return self.provenance["patients_known"]
        return bool(self.provenance.get("bag_per_patient")) or name_patients(self.ids, self.patients.tolist())

    @cached_property
    def stated_sites(self) -> NDArray[np.str_]:
        """Each item's hospital, empty where it is unknown."""
        return np.array([site or "" for site in self.items["site"].to_pylist()])

    @cached_property
    def sites(self) -> NDArray[np.str_] | None:
        """Each item's hospital, or None unless all are known."""
        return None if self.items["site"].null_count else self.stated_sites

    @cached_property
    def labels(self) -> Indices:
        """Positions in `classes`."""
        if self.items["label"].null_count:
            raise InputError(f"{self.path} has items with no label. Run `histotune ingest` with --labels.")
        position = {name: index for index, name in enumerate(self.classes)}
        return np.array([position[name] for name in self.items["label"].to_pylist()], dtype=np.int64)

    @cached_property
    def shapes(self) -> Indices:
        """A row per item: (instances, features) for bags, (height, width, channels) for images."""
        return np.array(self.items["shape"].to_pylist(), dtype=np.int64)

    @property
    def feature_dim(self) -> int:
        return int(self.shapes[0, -1])

    @cached_property
    def folds(self) -> tuple[Fold, ...]:
        """The partitions that came with the data. Train and test folders give one."""
        parts = map(np.array, fold_columns(self.items))
        return tuple(Fold(*(np.flatnonzero(part == side) for side in SIDES)) for part in parts)

    @property
    def has_own_splits(self) -> bool:
        """Whether the data came with more than a test part: several folds, or a validation part."""
        return len(self.folds) > 1 or any(len(fold.validation) for fold in self.folds)

    def array(self, item: int) -> NDArray[Any]:
        """The item's features (float16 or float32) or pixels (uint8): a view of the mapping, not a copy.

        Do not write to it: under a memory limit, or when the dataset exceeds memory, it is read-only.
        """
        return self._arrays[item].reshape(self.shapes[item])

    def coordinates(self, item: int) -> Coordinates | None:
        """Where the bag's patches lie, or None if its file did not say."""
        frame = self.items["coordinates"][item].as_py()
        if frame is None:
            return None
        xy = self._positions[frame["batch"]].reshape(-1, 2)
        return Coordinates(xy, frame["unit"], frame["anchor"], frame["patch_side"])

    def verify(self) -> None:
        """Read everything, and raise an InputError that names whatever no longer matches its hash."""
        with self._reading(ITEMS_FILE):
            if fingerprint(self.classes, self.items) != self.fingerprint:
                raise self._damage(f"{ITEMS_FILE} does not match the fingerprint in {DESCRIPTION_FILE}")
        damaged = [name for item, name in enumerate(self.ids) if not self._is_intact(item)]
        if damaged:
            raise self._damage(f"the stored values of {listing(damaged)} do not match their hashes")

    def summary(self) -> dict[str, Any]:
        """What `histotune inspect --json` prints."""
        labels = Counter(self.items["label"].to_pylist())
        return {
            "kind": self.kind,
            "items": len(self),
            "patients": len(set(self.patients)),
            "patients_known": self.has_patients,
            "sites": None if self.sites is None else len(set(self.sites)),
            "classes": {name: labels[name] for name in self.classes},
            "folds": len(self.folds),
            **({"feature_dim": self.feature_dim} if self.kind == "bags" else {}),
            "fingerprint": self.fingerprint,
            "synthetic": self.synthetic,
            "provenance": self.provenance,
            "skipped": [asdict(entry) for entry in self.skipped],
            "notes": list(self._notes()),
        }

    def _notes(self) -> Iterator[str]:
        if self.synthetic:
            yield "The data is synthetic."
        if self.provenance.get("bag_per_patient"):
            yield "Each bag joins the slides of one patient."
        elif not self.has_patients:
            yield "No patient ids are known."
        yield from self._import_notes
        for reason, number in Counter(entry.reason for entry in self.skipped).items():
            examples = listing((entry.id for entry in self.skipped if entry.reason == reason), most=3)
            yield f"Left out {counted(number, 'item')} ({reason}): {examples}."

    def _is_intact(self, item: int) -> bool:
        try:
            placed = self.coordinates(item)
            if placed and content_hash(placed.xy) != self.items["coordinates"][item]["hash"].as_py():
                return False
            return content_hash(self.array(item)) == self.content_hashes[item]
        except _UNREADABLE:
            return False

    @cached_property
    def _arrays(self) -> MappedArrays:
        with self._reading(DATA_FILE):
            return MappedArrays(self.path / DATA_FILE)

    @cached_property
    def _positions(self) -> MappedArrays:
        with self._reading(COORDINATES_FILE):
            return MappedArrays(self.path / COORDINATES_FILE)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            raise self._damage(f"{name} cannot be read ({error})") from error

    def _damage(self, what: str) -> InputError:
        return InputError(f"The dataset {self.path} is damaged: {what}. Copy or ingest it again.")
