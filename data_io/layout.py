"""What the folders around the files say: their classes, and their side of a split."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from .columns import SIDE_NAMES
from .errors import InputError, listing
from .folds import ProvidedFold
from .ids import column_key
from .sources import Source

_SIDE_FOLDER = re.compile(rf"({'|'.join(SIDE_NAMES)})(set|data|dataset|images|split)?")


def folder_labels(sources: Sequence[Source], classes: Collection[str | None]) -> dict[str, str]:
    """The class is the top folder that is not called train, val or test. Files outside of any have none."""
    folders = _folders(sources)
    _require_one_grouping(folders)
    if above := {
        top for top, *below in filter(None, folders.values()) if top not in classes and set(below) & set(classes)
    }:
        raise InputError(f"The folder {listing(sorted(above))} is no class, but holds some. Give that folder itself.")
    return {item: names[0] for item, names in folders.items() if names}


def no_labels(sources: Sequence[Source]) -> InputError:
    return InputError(
        f"Nothing gives the labels of {listing((source.place for source in sources), 2)}. Give a table "
        "with --labels, or the folder that holds one subfolder for each class."
    )


def has_class_folders(sources: Sequence[Source]) -> bool:
    return len({names[0] for names in _folders(sources).values() if names}) > 1


def folder_folds(sources: Sequence[Source], *, any_side: bool = False) -> list[ProvidedFold]:
    """`any_side` takes a folder of one side alone, as an addition to a fold."""
    members = [
        (source.path, side) for source in sources if (side := next(filter(None, map(_side, source.folders)), ""))
    ]
    sides = {side for _, side in members}
    is_fold = bool(sides) if any_side else "train" in sides and len(sides) > 1
    return [ProvidedFold("the train and test folders", members)] if is_fold else []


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
