"""Whatever a user wants predictions for, as a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .bag_files import read_bag
from .cohort import cohort_to_predict
from .dataset import Dataset, Kind, is_dataset
from .errors import InputError
from .image_files import DEFAULT_MAX_SIDE, on_one_scale, read_image
from .import_log import ImportLog
from .importer import Importer
from .progress import OnProgress
from .sources import find_bags, find_images


@contextmanager
def open_inputs(
    path: Path | str,
    kind: Kind,
    *,
    skip_bad: bool = False,
    max_side: int | None = DEFAULT_MAX_SIDE,
    white_level: int | None = None,
    bag_per_patient: bool = False,
    patient_pattern: str | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[Dataset]:
    """Open a stored dataset, a folder of feature files or images, or one such file.

    Loose files pass through a dataset without labels in the temporary folder, which ends with the block.
    For images, pass the `max_side` and `white_level` in the provenance of the training dataset. `bag_per_patient`
    joins the files whose names give one patient.
    """
    path = Path(path).expanduser()
    if is_dataset(path):
        dataset = Dataset(path)
        if patient_pattern:
            raise InputError(
                f"{path} is a dataset, whose patients were settled by `ingest`. Leave out --patient-pattern."
            )
        if dataset.kind != kind:
            raise InputError(f"{path} is a dataset of {dataset.kind}, but this model takes {kind}.")
        if white_level and (stored := dataset.provenance.get("white_level")) not in (None, white_level):
            raise InputError(
                f"{path} was stored with {stored} as white, and the model's training images with {white_level}. "
                "Give the folder of images instead, which is then scaled as they were."
            )
        yield dataset
        return
    log = ImportLog()
    if kind == "bags":
        sources, provenance = find_bags(path, read_bag), {}
    else:
        sources = find_images(path, partial(read_image, max_side=max_side))
        sources, white_level = on_one_scale(sources, white_level)
        provenance = {"max_side": max_side, "white_level": white_level}
    cohort = cohort_to_predict(sources, patient_pattern, bag_per_patient)
    importer = Importer(
        kind,
        log,
        provenance,
        skip_bad,
        allow_copies=True,
        on_progress=on_progress,
        bag_per_patient=bag_per_patient,
    )
    with TemporaryDirectory(prefix="histotune-") as scratch:
        yield importer.write(cohort, Path(scratch) / "inputs")
