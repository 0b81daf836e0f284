"""What a dataset already holds, in the terms in which a cohort is planned."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Self

from .dataset import Dataset
from .folds import ProvidedFold
from .labels import Annotation
from .rules import CohortRules
from .sources import Content, Source
from .versions import Version, read_compressed, side_columns, value_column

NO_STAMP = ""
"""Of a stored slide whose file had none. It equals no file's."""


@dataclass(frozen=True)
class StoredCohort:
    """All is by slide, also where a patient's slides are joined."""

    rules: CohortRules = field(default_factory=CohortRules)
    sources: dict[str, Source] = field(default_factory=dict)
    content_hashes: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, Annotation] = field(default_factory=dict)
    folds: list[ProvidedFold] = field(default_factory=list)
    waiting: dict[str, Annotation] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        sides = [dataset.column(name) for name in side_columns(dataset.stored.description["folds"])]
        folds = [ProvidedFold(f"the stored fold {number}", []) for number in range(len(sides))]
        cohort = cls(dataset.rules, folds=folds, waiting=stored_waiting(dataset.stored))
        annotations = _annotations(dataset)
        joined = (slide for slides in dataset.column("slides") for slide in slides or ())
        own_values = {slide["id"]: json.loads(slide["values"]) for slide in joined if slide["values"]}
        for item, source, content_hash in stored_slides(dataset):
            cohort.sources[source.id], cohort.content_hashes[source.id] = source, content_hash
            entry = annotations[item]
            if source.id in own_values:
                entry = replace(entry, values={**entry.values, **own_values[source.id]})
            cohort.annotations[source.id] = entry
            for fold, side in zip(folds, sides, strict=True):
                fold.items.update({source.id: side[item]} if side[item] else {})
        return cohort

    def has_moved(self, source: Source, *, or_first_seen: bool = False) -> bool:
        """Whether a stored slide's file is in another folder. Format 1 did not record any."""
        before = self.sources[source.id]
        return source.path != before.path and (bool(before.folders) or or_first_seen)

    def only(self, slides: Collection[str]) -> Self:
        return replace(self, annotations={name: entry for name, entry in self.annotations.items() if name in slides})


@lru_cache(maxsize=1)
def stored_waiting(version: Version) -> dict[str, Annotation]:
    """An update asks three times, and a table of a whole archive can have thousands."""
    if not (name := version.description.get("waiting")):
        return {}
    with version.reading(name):
        return {key: Annotation(**entry) for key, entry in read_compressed(version.folder / name).items()}


def stored_slides(dataset: Dataset) -> Iterator[tuple[int, Source, str]]:
    """Each slide's item, a source that reads it from the dataset, and its content's hash."""
    columns = (dataset.column(name) for name in ("id", "path", "stamp", "content_hash", "slides"))
    for item, (name, path, stamp, content_hash, slides) in enumerate(zip(*columns, strict=True)):
        if not slides:
            read = partial(_stored_content, dataset, item, slice(None))
            yield item, Source(name, path, f"the stored {name}", read, stamp or NO_STAMP), content_hash
        start = 0
        for slide in slides or ():
            read = partial(_stored_content, dataset, item, slice(start, start := start + slide["instances"]))
            yield item, _joined_source(slide, read), slide["content_hash"]


def _joined_source(slide: Mapping[str, Any], read: partial[Content]) -> Source:
    return Source(slide["id"], slide["path"], f"the stored {slide['id']}", read, slide["stamp"] or NO_STAMP)


def _stored_content(dataset: Dataset, item: int, instances: slice, rows: int | None = None) -> Content:
    return Content(dataset.array(item)[instances][:rows], dataset.coordinates(item))


def _annotations(dataset: Dataset) -> list[Annotation]:
    patients, sites, names = dataset.column("patient"), dataset.column("site"), dataset.rules.columns
    if not dataset.has_patients:
        patients = [None] * len(patients)
    columns = [dataset.column(value_column(name)) for name in names]
    return [
        Annotation(dict(zip(names, values, strict=True)), patient, site)
        for patient, site, *values in zip(patients, sites, *columns, strict=True)
    ]
