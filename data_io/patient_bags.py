"""Joining each patient's slides into one bag."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from .writer import Item


def one_bag_per_patient(items: Iterable[Item]) -> Iterator[Item]:
    """`items` come in order of patient. Coordinates are dropped: they mean nothing across slides."""
    for patient, group in groupby(items, key=lambda item: item.patient):
        slides = list(group)
        # --drop-leaked leaves a patient's slides on one side of a fold, or on none.
        parts = tuple(next(filter(None, sides), None) for sides in zip(*(slide.parts for slide in slides), strict=True))
        bag = np.concatenate([slide.array for slide in slides])
        yield Item(patient, patient, slides[0].label, bag, slides[0].site, parts)
