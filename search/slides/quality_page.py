"""The page on which to check each slide's tissue and patches."""

import shutil
from pathlib import Path

from ...data_io.folders import mark
from .extract import NoTissueError, SlideFacts
from .extractor import Extractor
from .gallery import Figure, file_names, write_gallery

PAGE_FILE = "slides.html"
_THUMBNAILS = "thumbnails"
_LEGEND = (
    "Tissue is outlined in green, the rest is tinted, and each blue box is a patch. Slides with a remark are first."
)


def remove_page(folder: Path) -> None:
    (folder / PAGE_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder / _THUMBNAILS, ignore_errors=True)


def write_page(extractor: Extractor, folder: Path) -> None:
    (folder / _THUMBNAILS).mkdir(exist_ok=True)
    # So that they are never taken for slides.
    mark(folder / _THUMBNAILS, _THUMBNAILS)
    slides, figures = sorted(extractor.outcomes), []
    for slide, name in zip(slides, file_names(slides), strict=True):
        outcome, picture = extractor.outcomes[slide], f"{_THUMBNAILS}/{name}.jpg"
        if isinstance(outcome, SlideFacts):
            caption = f"Patches: {outcome.patches:,}. Tissue: {outcome.tissue_mm2:,.2f} mm². {outcome.mpp:.3g} µm/px."
            remarks, thumbnail = extractor.remarks(slide), extractor.cache.thumbnail(slide)
        else:
            caption, remarks = "No features.", [str(outcome)]
            thumbnail = outcome.thumbnail if isinstance(outcome, NoTissueError) else None
        if thumbnail:
            (folder / picture).write_bytes(thumbnail)
        figures.append(
            Figure(slide, caption, [f"It {remark}." for remark in remarks], {"": picture} if thumbnail else {})
        )
    figures.sort(key=lambda figure: (isinstance(extractor.outcomes[figure.id], SlideFacts), -len(figure.warnings)))
    write_gallery(folder / PAGE_FILE, "Tissue and patches", _LEGEND, figures)
