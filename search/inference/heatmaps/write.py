"""Where a model looked: a picture, the top patches and GeoJSON for each slide, and a page of them all."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....data_io.cohort_options import CohortOptions
from ....data_io.csv_files import write_csv
from ....data_io.dataset import Dataset
from ....data_io.errors import InputError, counted, listing
from ....data_io.folders import new_folder, require_unused
from ....data_io.ids import IdIndex
from ....data_io.slides.files import checked_slides, holds_slides
from ....data_io.slides.resolution import given_mpps
from ....data_io.sources import BadFileError
from ...compute.choice import choose_executor
from ...logs import logging_to
from ...planning.resources import Needs, ResourceRequest
from ...slides.gallery import Figure, file_names, write_gallery
from ...slides.inputs import SlideOptions
from ...slides.workers import MEMORY_PER_WORKER, WORKER_LOG_FILE, SlideJob, map_slides
from ..model import FrozenModel
from .colours import draw_heat
from .evidence import ATTENTION, patch_values
from .geojson import patch_collection
from .views import View, ViewRequest, view_slide, view_without_slide

PAGE_FILE = "index.html"
TOP_PATCHES = 8
_PURPOSE, _OPTION = "heatmaps", "--heatmaps"
_LEGEND = (
    "Attention is the weight that the model gave a patch. Evidence is that weight times how far the patch alone "
    "speaks for the predicted class. Colours run from blue (low) to red (high) within each slide, so they cannot be "
    "compared between slides, and they are no segmentation. "
    f"The top {TOP_PATCHES} patches are framed, and shown below their slide."
)
_NO_COORDINATES = "had no patch coordinates, or none that give the size of a patch"
_NO_SLIDE = "had no slide file to draw on and take patches from: give their folder with --slides"
_UNIFORM = "had nearly uniform attention, whose colours magnify tiny differences"
_NOTABLE_ATTENTION = 1.5
_NO_PIXELS = "had coordinates in microns, so GeoJSON needs --slides or --mpp"


@dataclass(frozen=True)
class _Heat:
    xy: NDArray[np.float64]
    measures: dict[str, NDArray[np.float32]]
    top: list[int]
    request: ViewRequest

    @property
    def has_uniform_attention(self) -> bool:
        attention = self.measures.get(ATTENTION)
        return attention is not None and bool(attention.max() < _NOTABLE_ATTENTION * attention.mean())


def check_heatmaps(model: FrozenModel, out: Path, table: Path | None, slides: Path | None) -> None:
    if model.kind != "bags":
        raise InputError("--heatmaps shows attention over a slide's patches, and this model takes single images.")
    if table and table.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {table} lies in --heatmaps {out}, which is replaced as a whole. Put it elsewhere.")
    if slides:
        checked_slides(slides)
    require_unused(out, _PURPOSE, _OPTION)


def write_heatmaps(
    model: FrozenModel,
    dataset: Dataset,
    rows: Sequence[Mapping[str, Any]],
    out: Path,
    slides: Path | None,
    options: SlideOptions,
) -> list[str]:
    """`rows` are the dataset's predictions. Returns notes on what could not be drawn."""
    heats, remarks = _heats(model, dataset, rows, options), {slide: [] for slide in dataset.ids}
    if not heats:
        raise InputError(
            "--heatmaps needs to know where the patches lie, and the input has no coordinates. Give slides, or "
            "feature files that have them, such as CLAM's h5_files. A bag that joins a patient's slides has none."
        )
    names, files = dict(zip(dataset.ids, file_names(dataset.ids), strict=True)), {}
    with new_folder(out, _PURPOSE, _OPTION) as folder:
        for slide, view, of_view in _views(heats, _slide_files(dataset, slides), options):
            files[slide] = _write_slide(folder, names[slide], heats[slide], view)
            if heats[slide].has_uniform_attention:
                remarks[slide].append(_UNIFORM)
            remarks[slide] += of_view
            if view.pixels_per_unit is None:
                remarks[slide].append(_NO_PIXELS)
        figures = []
        for slide, row in zip(dataset.ids, rows, strict=True):
            predicted = row["predicted"]
            caption = f"{predicted}, with probability {row[f'p_{predicted}']:.3f}."
            if slide not in heats:
                remarks[slide].append(_NO_COORDINATES)
            figures.append(Figure(slide, caption, [f"It {text}." for text in remarks[slide]], **files.get(slide, {})))
        write_gallery(folder / PAGE_FILE, "Where the model looked", _LEGEND, figures)
        write_csv(folder / "top_patches.csv", _top_rows(heats))
    texts = dict.fromkeys(text for slide in remarks for text in remarks[slide])
    affected = {text: [slide for slide in remarks if text in remarks[slide]] for text in texts}
    return [f"{counted(len(ids), 'slide')} ({listing(ids, 3)}) {text}." for text, ids in affected.items()]


def _heats(
    model: FrozenModel, dataset: Dataset, rows: Sequence[Mapping[str, Any]], options: SlideOptions
) -> dict[str, _Heat]:
    placed = {item: found for item in range(len(dataset)) if (found := dataset.coordinates(item))}
    sides = {item: side for item, found in placed.items() if np.isfinite(found.xy).all() and (side := found.side())}
    mpps = given_mpps(options.mpp, {slide: slide for slide in dataset.ids}, CohortOptions())
    heats = {}
    for item, side in sides.items():
        slide, xy = dataset.ids[item], placed[item].corners(side)
        measures = patch_values(
            model.predictors, dataset.array(item), model.card.classes.index(rows[item]["predicted"])
        )
        top = np.argsort(-next(iter(measures.values())), kind="stable")[:TOP_PATCHES].tolist()
        request = ViewRequest(xy[top], side, xy.max(axis=0), placed[item].unit == "micrometre", mpps[slide])
        heats[slide] = _Heat(xy, measures, top, request)
    return heats


def _slide_files(dataset: Dataset, folder: Path | None) -> dict[str, Path]:
    """A dataset from `ingest slides` remembers where they were."""
    if folder is None:
        recorded = dataset.provenance.get("slides")
        if not recorded or not holds_slides(folder := Path(recorded), expected=True):
            return {}
    sources = checked_slides(folder)
    places = {source.id: Path(source.place).absolute() for source in sources}
    matches = IdIndex({source.id: source.path for source in sources}).match(dataset.ids)
    return {slide: places[match.ids[0]] for slide, match in matches.items() if len(match.ids) == 1}


def _views(
    heats: Mapping[str, _Heat], files: Mapping[str, Path], options: SlideOptions
) -> Iterator[tuple[str, View, list[str]]]:
    """Each slide's view, with remarks on it."""
    for slide in heats.keys() - files.keys():
        yield slide, view_without_slide(heats[slide].request), [_NO_SLIDE]
    if jobs := [SlideJob(slide, files[slide], heat.request) for slide, heat in heats.items() if slide in files]:
        executor = choose_executor(options.address, options.local)
        needs = Needs(MEMORY_PER_WORKER, request=ResourceRequest(gpus=0))
        with TemporaryDirectory(prefix="histotune-") as scratch, logging_to(Path(scratch, WORKER_LOG_FILE)), executor:
            for slide, view in map_slides(executor, view_slide, jobs, needs):
                if isinstance(view, BadFileError):
                    yield slide, view_without_slide(heats[slide].request), [f"had a slide file that {view}"]
                else:
                    yield slide, view, []


def _write_slide(folder: Path, name: str, heat: _Heat, view: View) -> dict[str, Any]:
    """Returns the files, as `Figure` takes them."""
    side, links = heat.request.side, []
    pictures = {measure: f"{name}.{measure}.png" for measure in heat.measures}
    for measure, values in heat.measures.items():
        draw_heat(view.thumbnail, heat.xy, side, values, heat.top).save(folder / pictures[measure], compress_level=1)
    details = [f"top_patches/{name}-{rank}.jpg" for rank in range(1, len(view.patches) + 1)]
    for detail, patch in zip(details, view.patches, strict=True):
        (folder / detail).parent.mkdir(exist_ok=True)
        patch.save(folder / detail, quality=92)
    if factor := view.pixels_per_unit:
        collection = patch_collection(heat.xy * factor - view.origin, side * factor, heat.measures, heat.top)
        links.append(f"{name}.geojson")
        (folder / links[0]).write_text(json.dumps(collection, allow_nan=False), encoding="utf-8")
    return {"pictures": pictures, "details": details, "links": links}


def _top_rows(heats: Mapping[str, _Heat]) -> Iterator[dict[str, Any]]:
    for slide, heat in heats.items():
        unit = "micrometre" if heat.request.in_microns else "level0_pixel"
        for rank, patch in enumerate(heat.top, start=1):
            x, y = heat.xy[patch].tolist()
            place = {"x": x, "y": y, "side": heat.request.side, "unit": unit}
            values = {measure: float(values[patch]) for measure, values in heat.measures.items()}
            yield {"id": slide, "rank": rank} | place | values
