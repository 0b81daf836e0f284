"""Which files of a folder are slides. Some formats spread one slide over many files."""

import re
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

from ..errors import InputError, counted, listing
from ..folders import MARKER_FILE
from ..ids import SLIDE_SUFFIXES, bare_id
from ..import_log import ImportLog
from ..sources import BAG_SUFFIXES, IMAGE_SUFFIXES, Source, as_sources, find_files, relative_path, require_one_file_each

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_SUFFIXES = (*SLIDE_SUFFIXES, *IMAGE_SUFFIXES)


def find_slides(source: Path, log: ImportLog) -> list[Source]:
    """The slides at or below `source`. They have nothing to read until their features are extracted.

    Nor have they a stamp, since their features depend on more than the file.
    """
    found = _without_our_pictures(source, find_files(source, _SUFFIXES, "slides"))
    if not found:
        raise InputError(f"{source} holds only pictures that histotune drew. Give the folder of slides.")
    files = _without_companions(found)
    if passed := sorted(set(found) - set(files)):
        names = listing((path.name for path in passed), 3)
        log.notes.append(f"Passed over {counted(len(passed), 'image')} that belong to another slide: {names}.")
    dicom = [path for path in files if path.suffix.lower() == ".dcm"]
    known_as = {path: path for path in files if path.suffix.lower() != ".dcm"} | _dicom_slides(dicom)
    ids = [bare_id(path.name or path.resolve().name) for path in known_as.values()]
    return [
        replace(slide, path=slide.id if path == source else relative_path(source, path), stamp=None)
        for slide in as_sources(source, list(known_as), ids, _not_extracted)
        for path in [known_as[Path(slide.place)]]
    ]


def checked_slides(source: Path, log: ImportLog | None = None) -> list[Source]:
    """As `find_slides`, but a problem is raised at once."""
    slides = find_slides(source, log := log or ImportLog())
    require_one_file_each(slides, log)
    log.raise_problems()
    return slides


def holds_slides(source: Path, *, expected: bool) -> bool:
    """Where slides are not `expected`, they count only in a scanner's format and with no features beside them."""
    try:
        files = _without_our_pictures(source, find_files(source, (*_SUFFIXES, *BAG_SUFFIXES), "slides"))
    except InputError:
        return False
    suffixes = {path.suffix.lower() for path in files}
    has_features, has_scans = bool(suffixes & set(BAG_SUFFIXES)), bool(suffixes - {*BAG_SUFFIXES, *PICTURE_SUFFIXES})
    return (has_scans or not has_features) if expected else (has_scans and not has_features)


def _not_extracted(path: Path, **_: object) -> NoReturn:
    raise AssertionError(f"{path} was read before its features were extracted")


def _without_our_pictures(source: Path, files: list[Path]) -> list[Path]:
    """Thumbnails and heatmaps may have been written below the folder of slides."""

    @cache
    def is_ours(folder: Path) -> bool:
        return (folder / MARKER_FILE).is_file() or (folder != source and is_ours(folder.parent))

    return [path for path in files if path == source or not is_ours(path.parent)]


def _without_companions(files: list[Path]) -> list[Path]:
    """Drop a scan's data folder, and the pictures named after it: its tiles, its preview or its label."""
    scans = {path.with_name(bare_id(path.name)) for path in files if path.suffix.lower() not in PICTURE_SUFFIXES}
    folders = {path.with_name(f"_{path.stem}_") for path in files if path.suffix.lower() == ".vsi"}
    folders |= {path.with_suffix("") for path in files if path.suffix.lower() == ".mrxs"}

    def is_companion(path: Path) -> bool:
        if not folders.isdisjoint(path.parents):
            return True
        starts = (path.parent / path.name[: end.start()] for end in re.finditer(r"[\W_]", path.name))
        return path.suffix.lower() in PICTURE_SUFFIXES and not scans.isdisjoint(starts)

    return [path for path in files if not is_companion(path)]


def _dicom_slides(files: list[Path]) -> dict[Path, Path]:
    """One file of each series, from which OpenSlide finds the other levels, and the path that the slide goes by.

    Such files have made-up names, so a series that is alone in its folder goes by that.
    """
    series: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in files:
        series[path.parent, _series(path)].append(path)
    per_folder = Counter(folder for folder, _ in series)
    slides = {}
    for (folder, _), paths in series.items():
        largest = max(paths, key=lambda path: path.stat().st_size) if len(paths) > 1 else paths[0]
        slides[largest] = folder if len(paths) > 1 and per_folder[folder] == 1 else largest
    return slides


def _series(path: Path) -> str:
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
            return str(header.SeriesInstanceUID)
    except Exception:  # A broken file is a slide of its own, and is reported when it is opened.
        return path.name
