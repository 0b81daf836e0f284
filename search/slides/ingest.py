"""`ingest slides`: from a folder of scans to a dataset of bags."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Unpack

from ...data_io.cohort import Cohort, plan_cohort, unlabelled_cohort
from ...data_io.cohort_options import CohortKeywords, CohortOptions, Location
from ...data_io.columns import ColumnOptions
from ...data_io.dataset import Dataset, is_dataset
from ...data_io.errors import InputError, listing
from ...data_io.folders import require_unused
from ...data_io.import_log import ImportLog
from ...data_io.importer import Importer
from ...data_io.layout import has_class_folders
from ...data_io.revision import revise
from ...data_io.slides.files import find_slides
from ...data_io.slides.resolution import MppOption, given_mpps, mpp_column
from ...data_io.sources import Source, require_one_file_each
from ...data_io.stored_cohort import StoredCohort, stored_slides
from .cache import Cache, require_cache_or_nothing
from .extract import SlideFacts
from .extractor import Extractor, OnSlide, with_encoder
from .quality_page import PAGE_FILE, remove_page, write_page
from .settings import Extraction

_REMEDY = "To go on without, take it out with `histotune update --remove`."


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
    missing, and then gives `out` its next version. `on_progress` receives (done, total, news).
    """
    source, out = Path(source).expanduser(), Path(out).expanduser()
    cache = Path(cache).expanduser() if cache else out.absolute().parent / f"{out.name}.cache"
    options = CohortOptions.of(cohort_keywords, bag_per_patient=bag_per_patient, mpp_column=mpp_column(mpp))
    log, sources, cohort, mpps, loaded, earlier = ImportLog(), [], None, {}, None, None
    with log.collecting():
        earlier = _earlier_dataset(out)
    with log.collecting():
        sources = find_slides(source, log)
        with log.collecting():
            cohort = _cohort(sources, options, log, earlier)
        mpps = given_mpps(mpp, {slide.id: slide.path for slide in sources}, options)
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
    if earlier:
        _require_same_extraction(earlier, settings, sources)
    extractor = Extractor(settings, trunk, Cache(cache, settings), mpps, address, local, skip_bad, on_progress)
    extractor.run([member.source for member in cohort.members])
    failed = [name for name, outcome in extractor.outcomes.items() if not isinstance(outcome, SlideFacts)]
    if earlier and (lost := sorted(_slides_in(earlier).intersection(failed))):
        raise InputError(*(f"{out} holds {name}, which now {extractor.outcomes[name]}. {_REMEDY}" for name in lost))
    log.notes += extractor.notes()
    provenance = settings.provenance() | {
        "slides": str(source.absolute()),
        "bag_per_patient": bag_per_patient or None,
        "joined_slides": None,
    }
    importer = Importer("bags", log, provenance, skip_bad, bag_per_patient=bag_per_patient, uniform=True)
    cohort, page = extractor.readable(cohort), partial(write_page, extractor)
    with _page_on_failure(extractor):
        if earlier is None:
            return importer.write(cohort, out, add_files=page)
        revision = revise(earlier, cohort, importer, provenance)
    if revision.changes or failed:
        page(out)
    if on_progress:
        on_progress(1, 1, "\n".join(revision.in_words()))
    return revision.dataset


def _cohort(sources: Sequence[Source], options: CohortOptions, log: ImportLog, earlier: Dataset | None) -> Cohort:
    """Features take hours, so they may be extracted before there are labels."""
    stored = StoredCohort.of(earlier) if earlier else StoredCohort()
    # The GDC puts each slide in a folder of its own, which is no class.
    has_own_folders = len({tuple(source.folders) for source in sources}) == len(sources) > 2
    needs_no_labels = CohortOptions([], ColumnOptions(mpp=options.columns.mpp), patient_pattern=options.patient_pattern)
    if (has_class_folders(sources) and not has_own_folders) or options != needs_no_labels or stored.rules.columns:
        cohort = plan_cohort(sources, options, log, stored=stored.only({source.id for source in sources}))
    else:
        log.notes.append("There are no labels. To search, add them with `histotune update --labels`.")
        cohort = unlabelled_cohort(sources, options.patient_pattern or stored.rules.patient_pattern)
    require_one_file_each((member.source for member in cohort.members), log)
    return cohort


def _earlier_dataset(out: Path) -> Dataset | None:
    if is_dataset(out) and "extraction" in (earlier := Dataset(out)).provenance:
        return earlier
    require_unused(out)
    return None


def _require_same_extraction(earlier: Dataset, settings: Extraction, sources: Sequence[Source]) -> None:
    """It may grow or be relabelled, but a mistyped --out must not mix two cohorts."""
    stored = earlier.provenance["extraction"]
    if changed := [key for key, value in settings.identity().items() if stored.get(key) != value]:
        values = listing(f"{key} {stored.get(key)}" for key in changed)
        raise InputError(
            f"{earlier.path} was extracted with other settings ({values}). Remove it or give another --out."
        )
    if lost := sorted(_slides_in(earlier) - {source.id for source in sources}):
        raise InputError(f"{earlier.path} holds {listing(lost, 3)}, which this command would leave out. {_REMEDY}")


def _slides_in(dataset: Dataset) -> set[str]:
    """Format 1 listed joined slides in its provenance."""
    return set(dataset.provenance.get("joined_slides") or (source.id for _, source, _ in stored_slides(dataset)))


@contextmanager
def _page_on_failure(extractor: Extractor) -> Iterator[None]:
    cache = extractor.cache.folder
    # An earlier failure's page would now mislead.
    remove_page(cache)
    try:
        yield
    except InputError as error:
        write_page(extractor, cache)
        done = sum(isinstance(outcome, SlideFacts) for outcome in extractor.outcomes.values())
        kept = f" Finished slides ({done:,}) are kept and will not be computed again." if done else ""
        raise InputError(*error.problems[:-1], f"{error.problems[-1]}{kept} See {cache / PAGE_FILE}.") from error
