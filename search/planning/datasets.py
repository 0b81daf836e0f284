"""Several datasets of the same slides, as one more parameter of a search."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, listing
from ...spaces.loading import SpaceSource, load_space
from ...spaces.space import Space

OneDataset = Dataset | Path | str
Data = OneDataset | Sequence[OneDataset]


def as_list(data: Data) -> list[OneDataset]:
    return [data] if isinstance(data, OneDataset) else list(data)


def open_datasets(data: Data) -> dict[str, Dataset]:
    """By folder name, which is what a recipe's `dataset` says."""
    datasets = [one if isinstance(one, Dataset) else Dataset(one) for one in as_list(data)]
    by_name = {dataset.path.name: dataset for dataset in datasets}
    if len(by_name) < max(1, len(datasets)):
        raise InputError("Give --data once for each dataset, in folders of different names.")
    return by_name


def space_over(names: Sequence[str], space: SpaceSource, overrides: Sequence[str]) -> Space:
    """The space, choosing among the datasets unless it already says where each is used."""
    loaded = load_space(space, overrides)
    named = [recipe.dataset for recipe in loaded.corners()]
    if len(names) < 2 or all(named):
        return loaded
    # Every config must name its dataset: in a rerun, one that does not would get the winner's.
    rest = names[0] if any(named) else {"choice": list(names)}
    return load_space(space, [*overrides, f"dataset={json.dumps(rest, ensure_ascii=False)}"])


def differences(datasets: Mapping[str, Dataset]) -> Iterator[str]:
    """Splits and labels are made once, so the datasets must agree row by row."""
    first, *others = datasets.values()
    for other in others:
        if unshared := sorted(set(first.ids) ^ set(other.ids)):
            yield (
                f"{first.path} and {other.path} must hold the same slides, and only one has {listing(unshared)}. "
                "Take those out with `histotune update --remove`."
            )
        elif unequal := [name for name, part in _frame(first).items() if part != _frame(other)[name]]:
            yield f"{first.path} and {other.path} differ in {unequal[0]}. Update both with the same table and options."


def _frame(dataset: Dataset) -> dict[str, object]:
    folds = [[part.tolist() for part in vars(fold).values()] for fold in dataset.folds]
    columns = {f"their {name}s": dataset.column(name) for name in ("patient", "label", "site")}
    return {
        "kind": dataset.kind,
        "order": dataset.ids,
        "classes": dataset.classes,
        **columns,
        "splits": folds,
        "test hospitals": dataset.rules.test_sites,
    }
