"""`ingest slides`: from a folder of scans to a dataset of bags."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from ...data_io.cohort import Cohort, plan_cohort, unlabelled_cohort
from ...data_io.cohort_options import CohortKeywords, CohortOptions, Location
from ...data_io.columns import ColumnOptions
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, listing
from ...data_io.folders import require_unused
from ...data_io.import_log import ImportLog
from ...data_io.importer import Importer
from ...data_io.layout import has_class_folders
from ...data_io.slides.files import find_slides
from ...data_io.slides.resolution import MppOption, given_mpps, mpp_column
from ...data_io.sources import Source
from .cache import Cache, require_cache_or_nothing
from .extract import SlideFacts
from .extractor import Extractor, OnSlide, with_encoder
from .quality_page import PAGE_FILE, remove_page, write_page
from .settings import Extraction

_PURPOSE = "slide dataset"
_REMEDY = "To go on without, remove the dataset, or give another --out with the same --cache. Both reuse the features."


def ingest_slides(
    source: Location,
    out: Location,
    *,
    skip_bad: bool = False,
    bag_per_patient: bool = False,
    mpp: MppOption = None,
    encoder: str | None = None,
    weights: Location | None = None,
    patches: int | None = None,
    grid: bool = False,
    patch_size: int | None = None,
    target_mpp: float | None = None,
    min_tissue: float | None = None,
    tissue_threshold: int | None = None,
    stain: str | None = None,
    precision: str | None = None,
    seed: int | None = None,
    cache: Location | None = None,
    address: str | None = None,
    local: bool = False,
    on_progress: OnSlide | None = None,
    **cohort_keywords: Unpack[CohortKeywords],
) -> Dataset:
    """Extract features from a folder of slides, or from one, into the dataset `out`.

    Shared options are as in `ingest_features`. Those from `encoder` to `seed` default to `Extraction`'s. `mpp` is
    the resolution of slides that state none: a number, a column of `labels`, or a table with an `mpp` column.
    Each finished slide is kept in `cache` (`out` with `.cache` added), so repeating the call computes only what is
    missing, and then replaces `out`. `on_progress` receives (done, total, news).
    """
    source, out = Path(source).expanduser(), Path(out).expanduser()
    cache = Path(cache).expanduser() if cache else out.absolute().parent / f"{out.name}.cache"
    options = CohortOptions.of(cohort_keywords, bag_per_patient=bag_per_patient, mpp_column=mpp_column(mpp))
    log, sources, cohort, mpps, loaded = ImportLog(), [], None, {}, None
    with log.collecting():
        sources = find_slides(source, log)
        with log.collecting():
            cohort = _cohort(sources, options, log)
        mpps = given_mpps(mpp, {slide.id: slide.path for slide in sources}, options)
    with log.collecting():
        require_unused(out, _PURPOSE)
    with log.collecting():
        require_cache_or_nothing(cache)
        if cache.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(cache.resolve()):
            raise InputError(f"--cache {cache} and --out {out} lie one within the other. Give separate folders.")
    with log.collecting():
        settings = Extraction.from_options(
            **{"encoder": encoder, "weights": weights and str(Path(weights).expanduser().absolute()), "seed": seed},
            **{"patches": patches, "grid": grid, "patch_size": patch_size, "target_mpp": target_mpp, "stain": stain},
            **{"min_tissue": min_tissue, "tissue_threshold": tissue_threshold, "precision": precision},
        )
        # A wrong table should not wait for a download.
        loaded = None if log.problems else with_encoder(settings)
    log.raise_problems()
    assert cohort and loaded
    settings, trunk = loaded
    earlier = _earlier_dataset(out, settings, cohort, sources)
    extractor = Extractor(settings, trunk, Cache(cache, settings), mpps, address, local, skip_bad, on_progress)
    extractor.run([member.source for member in cohort.members])
    failed = [name for name, outcome in extractor.outcomes.items() if not isinstance(outcome, SlideFacts)]
    if earlier and (lost := sorted(_slides_in(earlier).intersection(failed))):
        raise InputError(*(f"{out} holds {name}, which now {extractor.outcomes[name]}. {_REMEDY}" for name in lost))
    log.notes += extractor.notes()
    provenance = settings.provenance() | {
        "slides": str(source.absolute()),
        "bag_per_patient": bag_per_patient or None,
        "joined_slides": sorted(extractor.outcomes.keys() - failed) if bag_per_patient else None,
    }
    importer = Importer("bags", log, provenance, skip_bad, bag_per_patient=bag_per_patient, uniform=True)
    dataset = _write(importer, cohort, extractor, out)
    if on_progress and earlier and earlier.fingerprint != dataset.fingerprint:
        on_progress(1, 1, f"{out} has changed, so searches of its earlier state cannot be resumed or rerun on it.")
    return dataset


def _cohort(sources: Sequence[Source], options: CohortOptions, log: ImportLog) -> Cohort:
    """Features take hours, so they may be extracted before there are labels."""
    # The GDC puts each slide in a folder of its own, which is no class.
    has_own_folders = len({tuple(source.folders) for source in sources}) == len(sources) > 2
    needs_no_labels = CohortOptions([], ColumnOptions(mpp=options.columns.mpp), patient_pattern=options.patient_pattern)
    if (has_class_folders(sources) and not has_own_folders) or options != needs_no_labels:
        return plan_cohort(sources, options, log)
    log.notes.append("There are no labels. To search, repeat the command with --labels: it reuses the features.")
    return unlabelled_cohort(sources, options.patient_pattern)


def _earlier_dataset(out: Path, settings: Extraction, cohort: Cohort, sources: Sequence[Source]) -> Dataset | None:
    """It may grow or be relabelled, but a mistyped --out must not lose it."""
    if not out.exists():
        return None
    earlier = Dataset(out)
    stored = earlier.provenance["extraction"]
    if changed := [key for key, value in settings.identity().items() if stored.get(key) != value]:
        values = listing(f"{key} {stored.get(key)}" for key in changed)
        raise InputError(f"{out} was extracted with other settings ({values}). Remove it or give another --out.")
    kept = {member.source.id for member in cohort.members}
    # No search can rest on an unlabelled dataset, so its first labels may leave slides out.
    if lost := sorted(_slides_in(earlier) - (kept if earlier.classes else {source.id for source in sources})):
        raise InputError(f"{out} holds {listing(lost, 3)}, which this command would leave out. {_REMEDY}")
    return earlier


def _slides_in(dataset: Dataset) -> set[str]:
    return set(dataset.provenance.get("joined_slides") or dataset.ids)


def _write(importer: Importer, cohort: Cohort, extractor: Extractor, out: Path) -> Dataset:
    cohort, page, cache = extractor.readable(cohort), partial(write_page, extractor), extractor.cache.folder
    # An earlier failure's page would now mislead.
    remove_page(cache)
    try:
        return importer.write(cohort, out, purpose=_PURPOSE, add_files=page)
    except InputError as error:
        page(cache)
        done = sum(isinstance(outcome, SlideFacts) for outcome in extractor.outcomes.values())
        kept = f" Finished slides ({done:,}) are kept and will not be computed again." if done else ""
        raise InputError(*error.problems[:-1], f"{error.problems[-1]}{kept} See {cache / PAGE_FILE}.") from error
