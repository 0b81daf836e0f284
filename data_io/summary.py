"""What `inspect` says of a dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import TYPE_CHECKING, Any

from .classes import DISAGREEMENT, as_classes
from .errors import counted, item_noun, listing
from .import_log import FILE_WITHOUT_ROW, LEFT_OUT_FILE
from .targets import possible_targets
from .versions import value_column

if TYPE_CHECKING:
    from .dataset import Dataset

_EXAMPLES = 3


def summarise(dataset: "Dataset") -> dict[str, Any]:
    labels, targets = Counter(dataset.column("label")), possible_targets(dataset.stored)
    return {
        "kind": dataset.kind,
        "version": dataset.version,
        "items": len(dataset),
        "patients": len(set(dataset.column("patient"))),
        "patients_known": dataset.has_patients,
        "sites": None if dataset.sites is None else len(set(dataset.column("site"))),
        "test_sites": dataset.rules.test_sites,
        "target": dataset.target_name,
        "classes": {name: labels[name] for name in dataset.classes},
        "targets": {column: _of_target(dataset, column) for column in targets},
        "other_columns": [column for column in dataset.rules.columns if column not in targets],
        "folds": dataset.stored.description["folds"],
        **({"feature_dim": dataset.feature_dim} if dataset.kind == "bags" else {}),
        "fingerprint": dataset.fingerprint,
        "synthetic": dataset.synthetic,
        "provenance": dataset.provenance,
        "skipped": dataset.stored.description["skipped"],
        "notes": list(_notes(dataset)),
    }


def _of_target(dataset: "Dataset", column: str) -> dict[str, Any]:
    """Bag sizes are by class, because a size that gives the class away is a shortcut for a model."""
    values, patients, shapes = (dataset.column(name) for name in (value_column(column), "patient", "shape"))
    agreed = [None if value and DISAGREEMENT in value else value for value in values]
    if column == dataset.target_name:
        labels, classes = dataset.column("label"), dataset.classes
    else:
        labels, classes = as_classes(column, agreed, None, "--target")
    items_of: dict[str | None, list[int]] = defaultdict(list)
    for item, label in enumerate(labels):
        items_of[label].append(item)

    def counts(items: list[int]) -> dict[str, Any]:
        found: dict[str, Any] = {"items": len(items), "patients": len({patients[item] for item in items})}
        if dataset.kind == "bags" and items:
            sizes = [shapes[item][0] for item in items]
            found["bag_size"] = {"least": min(sizes), "median": median(sizes), "most": max(sizes)}
        return found

    return {"classes": {name: counts(items_of[name]) for name in classes}, "missing": counts(items_of[None])}


def _notes(dataset: "Dataset") -> Iterator[str]:
    if dataset.synthetic:
        yield "The data is synthetic."
    if dataset.provenance.get("bag_per_patient"):
        yield "Each bag joins the slides of one patient."
    elif not dataset.has_patients:
        yield "No patient ids are known."
    if dataset.rules.test_sites:
        yield f"The test part is the patients of {listing(dataset.rules.test_sites, 20)}."
    yield from dataset.stored.description["notes"]
    by_reason: dict[str, list[str]] = defaultdict(list)
    for entry in dataset.stored.description["skipped"]:
        by_reason[entry["reason"]].append(entry["id"])
    for reason, ids in by_reason.items():
        rest = f" All are in {LEFT_OUT_FILE}." if len(ids) > _EXAMPLES else ""
        if reason == FILE_WITHOUT_ROW:
            others = counted(len(ids), f"other {item_noun(dataset.kind)}")
            yield f"The folder also holds {others} that the table does not name, such as {ids[0]}.{rest}"
        else:
            yield f"Left out {counted(len(ids), 'item')} ({reason}): {listing(ids, _EXAMPLES)}.{rest}"
