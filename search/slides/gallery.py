"""One HTML page with a picture of each slide."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from ...data_io.templates import render

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Figure:
    """Pictures and links are paths relative to the page."""

    id: str
    caption: str
    warnings: Sequence[str] = ()
    pictures: Mapping[str, str] = field(default_factory=dict)
    """By their titles."""
    details: Sequence[str] = ()
    links: Sequence[str] = ()


def file_names(ids: Sequence[str]) -> list[str]:
    """The ids where they are harmless as file names, and still distinct where case is ignored."""
    names, taken = [], set()
    for item in ids:
        name = re.sub(r"[^A-Za-z0-9._-]|^\.", "_", item)[:_LONGEST_NAME]
        if name != item or not name or name.lower() in taken:
            name = f"{name}-{xxhash.xxh3_64_hexdigest(item.encode())}"
        taken.add(name.lower())
        names.append(name)
    return names


def write_gallery(path: Path, title: str, legend: str, figures: Sequence[Figure]) -> None:
    page = render(Path(__file__).with_name("gallery.html"), title=title, legend=legend, figures=figures)
    path.write_text(page, encoding="utf-8")
