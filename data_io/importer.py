"""Streaming a cohort's files into a dataset, and setting aside those that cannot be items."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .cohort import Cohort, PlannedItem
from .dataset import Dataset, Kind
from .errors import InputError, counted, listing
from .import_log import ImportLog, Skipped
from .patient_bags import one_bag_per_patient
from .progress import OnProgress
from .reading import read_ahead
from .scales import describe_scale
from .sources import BadFileError, Content, Source, require_one_file_each
from .writer import Item, write_dataset

_READ_AHEAD = 2
_SMALL_FILE_BYTES, _KEPT_BYTES = 2**20, 2**28
# Once a table is known to be wrong, the user should not wait for terabytes to be checked.
_SECONDS_TO_FIND_MORE = 3.0


@dataclass
class Importer:
    kind: Kind
    log: ImportLog
    provenance: dict[str, Any] = field(default_factory=dict)
    skip_bad: bool = False
    # Two patients cannot have one slide, so training refuses that. Prediction has no reason to.
    allow_copies: bool = False
    on_progress: OnProgress | None = None
    bag_per_patient: bool = False
    uniform: bool = False
    """Whether all bags are known to have one width, type and encoder."""
    _stored: dict[str, Any] = field(default_factory=dict)
    _dtype: np.dtype[Any] | None = None
    _kept: dict[str, Content] = field(default_factory=dict)
    _kept_bytes: int = 0
    _owners: dict[str, tuple[str, str]] = field(default_factory=dict)

    def write(self, cohort: Cohort, out: Path, **options: Any) -> Dataset:
        """`options` are those of `write_dataset`."""
        self.provenance |= cohort.provenance
        with closing(self.items(cohort.members)) as items:
            return write_dataset(
                out,
                self.kind,
                items,
                provenance=self.provenance,
                classes=cohort.classes,
                rules=cohort.rules,
                waiting=cohort.waiting,
                log=self.log,
                **options,
            )

    def items(self, members: Sequence[PlannedItem]) -> Generator[Item, None, None]:
        """The members' items. If there are problems already, it looks for more and raises them all at once."""
        require_one_file_each((member.source for member in members), self.log)
        deadline = time.monotonic() + _SECONDS_TO_FIND_MORE if self.log.problems else float("inf")
        if self.kind == "bags" and not self.uniform:
            members = self._survey(members, deadline)
        if self.bag_per_patient:
            members = sorted(members, key=lambda member: member.patient)
        items = self._items(members, deadline)
        if self.log.problems:
            deque(items, maxlen=0)
        return one_bag_per_patient(items) if self.bag_per_patient else items

    def add_to(self, dataset: Dataset, owners: Mapping[str, tuple[str, str]]) -> None:
        """Hold new files to what is stored. `owners` gives the patient and the name of each stored content."""
        self._owners |= owners
        if dataset.kind == "bags":
            encoder = dataset.provenance.get("encoder_in_files") or dataset.provenance.get("encoder")
            self._stored = dataset.provenance | {"width": dataset.feature_dim, "encoder": encoder}

    def _survey(self, members: Sequence[PlannedItem], deadline: float) -> list[PlannedItem]:
        """Read one row of each bag, so that the majority and not the first file sets width and encoder."""
        traits: list[tuple[PlannedItem, dict[str, Any]]] = []
        for member in members:
            try:
                first = self._first_rows(member.source)
                traits.append((member, first.provenance | {"width": first.array.shape[1], "dtype": first.array.dtype}))
            except BadFileError as error:
                self._reject(member, str(error))
            if len(traits) > 100 and time.monotonic() > deadline:
                break
        for key in ("width", "encoder"):
            traits = self._majority(traits, key)
        self._dtype = np.result_type(np.float16, *{found["dtype"] for _, found in traits})
        self._require_one_scale(traits)
        for key in ("encoder", "patch_size", "mpp", "magnification"):
            self._record(key, {found[key] for _, found in traits if key in found})
        return [member for member, _ in traits]

    def _first_rows(self, source: Source) -> Content:
        """Opening a small file is most of reading it, so it is read whole, and kept while there is room."""
        if self._kept_bytes > _KEPT_BYTES or not 0 < source.file_bytes <= _SMALL_FILE_BYTES:
            return source.read(rows=1)
        content = source.read()
        # Copies, since a mapped array holds its file open.
        self._kept[source.id] = replace(content, array=content.array.copy(), coordinates=deepcopy(content.coordinates))
        self._kept_bytes += content.array.nbytes
        return content

    def _readings(self, members: Sequence[PlannedItem]) -> Iterator[tuple[PlannedItem, Callable[[], Content]]]:
        unread = [member.source for member in members if member.source.id not in self._kept]
        ahead = read_ahead(lambda source: source.read(), unread, _READ_AHEAD, _READ_AHEAD)
        for member in members:
            name = member.source.id
            yield member, partial(self._kept.pop, name) if name in self._kept else next(ahead)[1].result

    def _majority(
        self, traits: list[tuple[PlannedItem, dict[str, Any]]], key: str
    ) -> list[tuple[PlannedItem, dict[str, Any]]]:
        votes = Counter(found[key] for _, found in traits if key in found)
        usual = self._stored.get(key) or max(votes, key=votes.__getitem__, default=None)
        where = "the dataset" if self._stored.get(key) else counted(votes[usual], "bag")
        for member, found in traits:
            if found.get(key, usual) != usual:
                self._reject(member, f"has the {key} {found[key]}, against {usual} in {where}")
        return [(member, found) for member, found in traits if found.get(key, usual) == usual]

    def _require_one_scale(self, traits: list[tuple[PlannedItem, dict[str, Any]]]) -> None:
        """Each scale is a cohort of its own, so --skip-bad must not choose among them."""
        examples = {scale: "the stored bags"} if (scale := describe_scale(self._stored)) else {}
        for member, found in traits:
            if scale := describe_scale(found):
                examples.setdefault(scale, member.source.place)
        if len(examples) > 1:
            scales = listing(f"{scale} (such as {place})" for scale, place in examples.items())
            self.log.problems.append(
                f"The features were extracted at several scales: {scales}. Give the folder of one."
            )

    def _record(self, key: str, stated: set[Any]) -> None:
        if len(stated) > 1:
            self.log.notes.append(f"The files differ in {key}: {listing(sorted(stated))}.")
        given = self.provenance.get(key)
        if given and stated - {given}:
            self.log.notes.append(f"The {key} is recorded as {given}, though the files say {listing(stated)}.")
            self.provenance[f"{key}_in_files"] = min(stated)
        self.provenance[key] = given or (stated.pop() if len(stated) == 1 else None)

    def _items(self, members: Sequence[PlannedItem], deadline: float) -> Generator[Item, None, None]:
        """The good items. After a problem it yields no more, but reads on to report the rest."""
        remarks: Counter[str] = Counter()
        placed = 0
        deadline += _SECONDS_TO_FIND_MORE
        for done, (member, read) in enumerate(self._readings(members), start=1):
            try:
                content = read()
                item = self._item(member, content)
            except BadFileError as error:
                self._reject(member, str(error))
            else:
                remarks.update(content.remarks)
                placed += content.coordinates is not None
                if not self.log.problems:
                    yield item
            if self.on_progress:
                self.on_progress(done, len(members))
            if time.monotonic() > deadline:
                break
        self.log.raise_problems()
        if not self._owners:
            raise InputError(*(entry.detail for entry in self.log.skipped if entry.reason == "a bad file"))
        self.log.notes += [f"{counted(number, 'item')} {remark}." for remark, number in remarks.items()]
        if placed:
            self.log.notes.append(f"Patch coordinates are stored for {counted(placed, 'item')}.")

    def _item(self, member: PlannedItem, content: Content) -> Item:
        source = member.source
        array = content.array if self._dtype is None else content.array.astype(self._dtype, copy=False)
        item = Item(
            *(source.id, member.patient, member.label, array, member.site, member.parts, content.coordinates),
            *(member.values, source.path, source.stamp),
        )
        patient, place = self._owners.setdefault(item.content_hash, (member.patient, source.place))
        if patient != member.patient and not self.allow_copies:
            raise BadFileError(f"has the same content as {place}, under another patient")
        return item

    def _reject(self, member: PlannedItem, fault: str) -> None:
        source = member.source
        if self.skip_bad:
            self.log.skipped.append(Skipped(source.id, "a bad file", f"{source.place} {fault}."))
        else:
            remedy = "Replace or remove it" + ("" if self.allow_copies else ", or leave it out with --skip-bad")
            self.log.problems.append(f"{source.place} {fault}. {remedy}.")
