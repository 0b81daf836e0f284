"""Each finished slide as one file, which is what lets an ingest resume and grow."""

import io
import json
import os
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from ...data_io.atomic_files import write_bytes
from ...data_io.coordinates import Coordinates
from ...data_io.errors import InputError
from ...data_io.folders import marked_files, new_folder
from ...data_io.sources import BadFileError, Content, Source
from .extract import Extracted, SlideFacts
from .settings import Extraction

_PURPOSE = "slide cache"
_DAMAGED = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile)


def require_cache_or_nothing(folder: Path) -> None:
    if os.path.lexists(folder) and marked_files(folder, _PURPOSE) is None:
        raise InputError(f"{folder} exists and is not a cache of `ingest slides`. Remove it or give another --cache.")


class Cache:
    """A slide is known by its id, size and time of change, so its folder may move."""

    def __init__(self, folder: Path, settings: Extraction) -> None:
        require_cache_or_nothing(folder)
        if not folder.exists():
            with new_folder(folder, _PURPOSE, "--cache"):
                pass
        self.folder, self._identity = folder, settings.identity()
        self._files: dict[str, Path] = {}

    def find(self, source: Source) -> SlideFacts | None:
        """What is known of a finished slide. Call it before the slide is read, so that a later change is noticed."""
        try:
            status = Path(source.place).stat()
        except OSError as error:
            raise BadFileError(f"cannot be read ({error.strerror})") from error
        key = json.dumps([self._identity, source.id, status.st_size, status.st_mtime_ns], sort_keys=True)
        self._files[source.id] = self.folder / f"{xxhash.xxh3_128_hexdigest(key.encode())}.npz"
        try:
            facts = json.loads(self._entry(source.id, "facts").item())
            return SlideFacts(**facts | {"remarks": tuple(facts["remarks"])})
        except _DAMAGED:
            return None

    def keep(self, slide: str, extracted: Extracted) -> None:
        facts, thumbnail = json.dumps(asdict(extracted.facts)), np.frombuffer(extracted.thumbnail, np.uint8)
        np.savez(file := io.BytesIO(), facts=facts, features=extracted.features, xy=extracted.xy, thumbnail=thumbnail)
        write_bytes(self._files[slide], file.getvalue())

    def content(self, slide: str, side: int) -> Content:
        return Content(self._intact(slide, "features"), Coordinates(self._intact(slide, "xy") * 1.0, patch_side=side))

    def thumbnail(self, slide: str) -> bytes:
        return self._intact(slide, "thumbnail").tobytes()

    def _intact(self, slide: str, name: str) -> NDArray[Any]:
        try:
            return self._entry(slide, name)
        except _DAMAGED as error:
            self._files[slide].unlink(missing_ok=True)
            raise InputError(f"The features of {slide} in {self.folder} were damaged. Repeat the command.") from error

    def _entry(self, slide: str, name: str) -> NDArray[Any]:
        with self._files[slide].open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return archive[name]
