"""Reading one slide's features, as CLAM, TRIDENT, STAMP, Slideflow, DSMIL or NumPy wrote them."""

import math
import re
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .cells import is_numbered_header, numbers, read_sheets
from .coordinates import Coordinates
from .errors import InputError, listing
from .sources import BadFileError, Content, blaming_the_file
from .torch_files import as_numpy, load_tensors

MAX_BAG_VALUES = 2**31 - 1
_FEATURE_KEYS = ("features", "feats")
_BEST_COMPRESSION = 1100  # deflate cannot do better than about 1032 to 1
_TRIDENT_FOLDER = re.compile(r"(\d+(?:\.\d+)?)x_(\d+)px_\d+px_overlap/(?:slide_)?features_([^/]+)$")
# Many network file systems refuse locks.
_UNLOCKED = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
_UNLOCKED.set_file_locking(False, ignore_when_disabled=False)


def read_bag(path: Path, *, rows: int | None = None) -> Content:
    """The features as (instances, width) float16 or float32. `rows` reads only the first few."""
    readers = {".h5": _read_h5, ".hdf5": _read_h5, ".npy": _read_npy, ".csv": _read_csv}
    try:
        with blaming_the_file():
            content = readers.get(path.suffix.lower(), _read_pt)(path, rows)
    except InputError as error:
        raise BadFileError(f"is not a table of numbers: {str(error).rstrip('.')}") from error
    if folder := _TRIDENT_FOLDER.search(path.absolute().parent.as_posix()):
        named = {"magnification": float(folder[1]), "patch_size": int(folder[2]), "encoder": folder[3]}
        content = replace(content, provenance=named | content.provenance)
    return content


def as_bag(values: Any, rows: int | None = None) -> NDArray[Any]:
    """Check an array or HDF5 dataset by its declared shape, and only then read it."""
    shape = values.shape or ()
    if 0 in shape:
        raise BadFileError("is an empty bag")
    if values.dtype.kind not in "fiub" or not shape or math.prod(shape[:-2]) != 1:
        raise BadFileError(f"holds {values.dtype} values of shape {shape}, not instances by features")
    if math.prod(shape) > MAX_BAG_VALUES:
        raise BadFileError(f"has the shape {shape}, and a bag may hold {MAX_BAG_VALUES:,} values")
    bag = np.asarray(values[:rows] if rows and len(shape) == 2 else values[()]).reshape(-1, shape[-1])
    is_half = bag.dtype.kind == "f" and bag.dtype.itemsize == 2
    with np.errstate(over="ignore"):
        bag = np.ascontiguousarray(bag, np.float16 if is_half else np.float32)
    if not _is_finite(bag):
        raise BadFileError("holds NaN or infinity")
    return bag


def _is_finite(bag: NDArray[Any]) -> bool:
    """NaN and infinity are the largest bit patterns of each sign. `isfinite` is far slower on float16."""
    signed, unsigned = f"i{bag.itemsize}", f"u{bag.itemsize}"
    infinities = np.array([np.inf, -np.inf], bag.dtype)
    return bool(
        bag.view(signed).max() < infinities.view(signed)[0] and bag.view(unsigned).max() < infinities.view(unsigned)[1]
    )


def _read_npy(path: Path, rows: int | None) -> Content:
    return Content(as_bag(np.load(path, mmap_mode="r", allow_pickle=False), rows))


def _read_csv(path: Path, rows: int | None) -> Content:
    lines = ((number, cells if cells[-1] else cells[:-1]) for number, cells in read_sheets(path)[0].lines)
    first = list(islice(lines, 1))
    if first and is_numbered_header(first[0]):
        first = []
    instances = [numbers(line) for line in islice(chain(first, lines), rows)]
    if len({len(instance) for instance in instances}) > 1:
        raise BadFileError("has lines of different lengths, and may be truncated")
    return Content(as_bag(np.array(instances)))


def _read_h5(path: Path, rows: int | None) -> Content:
    with h5py.File(h5py.h5f.open(bytes(path), h5py.h5f.ACC_RDONLY, _UNLOCKED)) as file:
        names: list[bytes] = []
        file.id.links.iterate(names.append)
        key = _feature_key([name.decode(errors="replace") for name in names])
        features, coords = _stored(file, key), _stored(file, "coords") if b"coords" in names else None
        described = (one for one in (file, coords, features) if one is not None and h5py.h5a.get_num_attrs(one.id))
        attributes = {name: value for one in described for name, value in one.attrs.items()}
        bag = as_bag(features, rows)
        placed = None
        # Early versions of STAMP name no unit, and used several.
        if rows is None and coords is not None and (key == "features" or "unit" in attributes):
            placed = _coordinates(coords, len(bag), **_frame(attributes))
    return Content(bag, placed, _provenance(attributes))


def _stored(file: Any, key: str) -> Any:
    """HDF5 reads values that were never written as zeros."""
    # h5py's usual ways to open files and entries take longer than reading a small bag.
    dataset: Any = h5py.Dataset(h5py.h5d.open(file.id, key.encode()), readonly=True)
    stored, declared = dataset.id.get_storage_size(), math.prod(dataset.shape or ()) * dataset.dtype.itemsize
    if stored < declared and (
        stored * _BEST_COMPRESSION < declared or not dataset.id.get_create_plist().get_nfilters()
    ):
        raise BadFileError(f"declares the shape {dataset.shape} but does not hold that many values")
    return dataset


def _feature_key(keys: list[str]) -> str:
    for key in _FEATURE_KEYS:
        if key in keys:
            return key
    if "coords" in keys and len(keys) == 1:
        raise BadFileError("holds patch coordinates only: run the feature extraction, and give its output")
    raise BadFileError(f"has no entry called features or feats, only {listing(keys) or 'nothing'}")


def _frame(attributes: dict[str, Any]) -> dict[str, Any]:
    if _text(attributes.get("unit")) == "um":
        unit, side = "micrometre", attributes.get("tile_size_um")
    else:
        at_level0 = attributes.get("patch_size") if attributes.get("patch_level") == 0 else None
        unit, side = "level0_pixel", attributes.get("patch_size_level0", at_level0)
    return {"unit": unit, "patch_side": None if side is None else float(side)}


def _coordinates(xy: Any, instances: int, **frame: Any) -> Coordinates | None:
    return Coordinates(np.asarray(xy, np.float64), **frame) if xy.shape == (instances, 2) else None


def _provenance(attributes: dict[str, Any]) -> dict[str, Any]:
    size = attributes.get("patch_size", attributes.get("tile_size_px"))
    microns = attributes.get("tile_size_um")
    stated = {
        "encoder": _text(attributes.get("encoder", attributes.get("extractor"))),
        "patch_size": int(size) if size else None,
        "magnification": float(attributes.get("target_magnification") or 0),
        "mpp": round(float(microns) / int(size), 6) if size and microns else None,
    }
    return {key: value for key, value in stated.items() if value}


def _text(attribute: object) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute or "")


def _read_pt(path: Path, rows: int | None) -> Content:
    loaded, xy, anchor = load_tensors(path), None, "top_left"
    if isinstance(loaded, dict):
        loaded, xy = loaded[_feature_key(list(loaded))], loaded.get("coords")
    elif rows is None and (index := path.with_suffix(".index.npz")).is_file():
        with np.load(index) as archive:
            xy, anchor = archive["arr_0"], "centre"
    bag = as_bag(as_numpy(loaded), rows)
    return Content(bag, None if xy is None else _coordinates(as_numpy(xy), len(bag), anchor=anchor))
