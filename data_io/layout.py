"""What the folders around the files say: their classes, and their side of a split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .columns import SIDE_NAMES, ColumnOptions
from .errors import InputError, listing
from .folds import ProvidedFold
from .labels import Annotation
from .sources import Source
from .tables import column_key

_SIDE_FOLDER = re.compile(rf"({'|'.join(SIDE_NAMES)})(set|data|dataset|images|split)?")


def folder_labels(sources: Sequence[Source], columns: ColumnOptions) -> dict[str, Annotation]:
    """The class is the top folder that is not called train, val or test."""
    if named := [f"--{role}-column" for role, name in vars(columns).items() if name and role != "mpp"]:
        raise InputError(f"There is no table for {listing(named)} to apply to. Give it with --labels.")
    folders = _folders(sources)
    if not has_class_folders(sources):
        raise InputError(
            f"Nothing gives the labels of {listing((source.place for source in sources), 2)}. Give a table "
            "with --labels, or the folder that holds one subfolder for each class."
        )
    _require_one_grouping(folders)
    return {item: Annotation(names[0] if names else None) for item, names in folders.items()}


def has_class_folders(sources: Sequence[Source]) -> bool:
    return len({names[0] for names in _folders(sources).values() if names}) > 1


def folder_folds(sources: Sequence[Source]) -> list[ProvidedFold]:
    members = [
        (source.path, side) for source in sources if (side := next(filter(None, map(_side, source.folders)), ""))
    ]
    sides = {side for _, side in members}
    return [ProvidedFold("the train and test folders", members)] if "train" in sides and len(sides) > 1 else []


def _folders(sources: Sequence[Source]) -> dict[str, list[str]]:
    return {source.id: [name for name in source.folders if not _side(name)] for source in sources}


def _side(folder: str) -> str | None:
    return SIDE_NAMES[found[1]] if (found := _SIDE_FOLDER.fullmatch(column_key(folder))) else None


def _require_one_grouping(folders: Mapping[str, list[str]]) -> None:
    """Subfolders that recur under several top folders may be the true classes, or masks beside images."""
    nested = [names for names in folders.values() if names]
    tops: dict[str, set[str]] = defaultdict(set)
    for top, *below in nested:
        for name in below:
            tops[name].add(top)
    recurring = sorted(name for name in tops if len(tops[name]) > 1 and not all(name in names for names in nested))
    if recurring:
        raise InputError(
            f"The folders {listing(sorted(tops[recurring[0]]), 4)} each hold {listing(recurring, 4)}, so it is "
            "unclear which are the classes and which files are items. List the paths and labels of the items in "
            "a table for --labels, or arrange them as CLASS/* or train/CLASS/*."
        )
