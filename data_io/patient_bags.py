"""Joining each patient's slides into one bag."""

import json
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from .classes import one_value
from .cohort import PlannedItem
from .writer import Item


def one_bag_per_patient(items: Iterable[Item]) -> Generator[Item, None, None]:
    """`items` come in order of patient. Coordinates are dropped: they mean nothing across slides."""
    for patient, group in groupby(items, key=lambda item: item.patient):
        slides = list(group)
        facts = [
            {"id": one.id, "path": one.path, "stamp": one.stamp, "content_hash": one.content_hash}
            | {"instances": len(one.array), "values": values}
            for one, values in zip(slides, own_values(slides), strict=True)
        ]
        bag = np.concatenate([slide.array for slide in slides])
        yield replace(as_one(slides), id=patient, array=bag, coordinates=None, path=None, stamp=None, slides=facts)


def as_one[Slide: (Item, PlannedItem)](slides: Sequence[Slide]) -> Slide:
    """The first of a patient's slides, with what the tables say of them all."""
    # --drop-leaked leaves a patient's slides on one side of a fold, or on none.
    parts = tuple(next(filter(None, sides), None) for sides in zip(*(slide.parts for slide in slides), strict=True))
    values = {name: one_value(slide.values[name] for slide in slides) for name in slides[0].values}
    label = next(filter(None, (slide.label for slide in slides)), None)
    return replace(slides[0], label=label, parts=parts, values=values)


def own_values(slides: Sequence[Item | PlannedItem]) -> list[str | None]:
    """As JSON, each slide's values in the columns where they differ, so that one of them can be corrected."""
    names = [name for name in slides[0].values if len({slide.values[name] for slide in slides}) > 1]
    return [json.dumps({name: slide.values[name] for name in names}) if names else None for slide in slides]
