"""`update`: correcting a dataset's table, and adding and removing items."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from .classes import as_names
from .cohort import PlannedItem, plan_cohort
from .cohort_options import CohortKeywords, CohortOptions, GivenTable, Location
from .dataset import Dataset
from .errors import InputError, listing
from .hashing import content_hash
from .ids import IdIndex
from .import_log import ImportLog, Skipped
from .importer import Importer
from .progress import OnProgress
from .revision import Revision, revise
from .sources import BadFileError, Source
from .stored_cohort import StoredCohort
from .tables import Table


def update(
    dataset: Dataset | Location,
    *,
    add: GivenTable | None = None,
    remove: str | Sequence[str] = (),
    skip_bad: bool = False,
    on_progress: OnProgress | None = None,
    **cohort_keywords: Unpack[CohortKeywords],
) -> Revision:
    """Give `dataset` its next version. Stored features are not written again, and earlier versions stay.

    The cells of `labels` replace the stored ones, and rows and columns that it lacks keep theirs. `add` is a source
    as `ingest` takes it. `remove` names items or patients. The other keywords are those of `CohortKeywords`, and
    default to what the dataset was made with. Raises one InputError that lists every problem, and then changes nothing.
    """
    earlier = Dataset(dataset.path if isinstance(dataset, Dataset) else dataset)
    joins = bool(earlier.provenance.get("bag_per_patient"))
    options, log = CohortOptions.of(cohort_keywords, bag_per_patient=joins), ImportLog()
    stored = StoredCohort.of(earlier)
    removed = _named_items(stored, as_names(remove))
    sources = {name: source for name, source in stored.sources.items() if name not in removed}
    found, own_table = ([], None) if add is None else _find(add, earlier, options, log)
    # What is removed and found again with other content is replaced. With the same, it stays out.
    found = [source for source in found if source.id not in removed or not _is_stored(source, stored)]
    sources |= _not_yet_stored(found, sources, stored, log)
    if not sources:
        raise InputError("--remove would leave the dataset empty. Name fewer.")
    cohort = plan_cohort([sources[name] for name in sorted(sources)], options, log, own_table, stored.only(sources))
    members = {member.source.id for member in cohort.members}
    if found and members.isdisjoint(source.id for source in found) and not options.labels:
        raise InputError(
            f"Nothing in {earlier.path} gives the labels of {listing((source.id for source in found), 3)}. Give their "
            "table with --labels."
        )
    log.skipped += _still_left_out(earlier, cohort.members, log)
    log.skipped[:] = [entry for entry in log.skipped if entry.id not in removed]
    importer = Importer(earlier.kind, log, skip_bad=skip_bad, on_progress=on_progress, bag_per_patient=joins)
    return revise(earlier, cohort, importer)


def _still_left_out(dataset: Dataset, members: Sequence[PlannedItem], log: ImportLog) -> list[Skipped]:
    """What was left out before, and of which nothing is said now."""
    if not dataset.skipped:
        return []
    index = IdIndex(
        {one.source.id: one.source.path for one in members}, {one.source.id: one.patient for one in members}
    )
    said = {entry.id for entry in log.skipped}
    matches = index.match(entry.id for entry in dataset.skipped)
    return [
        entry
        for entry in dataset.skipped
        if entry.id not in said and not (matches[entry.id].ids or index.of_patient(entry.id))
    ]


def _named_items(stored: StoredCohort, names: Sequence[str]) -> set[str]:
    if not names:
        return set()
    patients = {item: entry.patient for item, entry in stored.annotations.items() if entry.patient}
    index = IdIndex({name: source.path for name, source in stored.sources.items()}, patients)
    found = {name: [*index.match([name])[name].ids, *index.of_patient(name)] for name in names}
    if unknown := [name for name, items in found.items() if not items]:
        raise InputError(f"--remove: the dataset has no item or patient {listing(unknown)}. Check the spelling.")
    return {item for items in found.values() for item in items}


def _find(
    add: GivenTable, dataset: Dataset, options: CohortOptions, log: ImportLog
) -> tuple[list[Source], Table | None]:
    """The files, to be read as the stored ones were."""
    # Slow to import, and a correction reads no file.
    from .ingest import feature_sources, image_sources

    provenance = dataset.provenance
    if "extraction" in provenance:
        raise InputError(
            f"{dataset.path} was extracted from scans. To add some, put them beside the others and repeat its "
            "`histotune ingest slides` command."
        )
    if provenance.get("bag_per_patient") and not all(dataset.column("slides")):
        raise InputError(
            f"{dataset.path} is of format 1, which did not record the slides that each bag joins. To add some, ingest "
            "all of them to a new --out."
        )
    if dataset.kind == "bags":
        return feature_sources(add, options, log)
    has_paths = any("/" in name for name in dataset.ids)
    sources, _ = image_sources(add, provenance.get("max_side"), provenance.get("white_level"), paths_as_ids=has_paths)
    stored_as = dict(zip(dataset.column("path"), dataset.ids, strict=True))
    return [replace(source, id=stored_as.get(source.path, source.id)) for source in sources], None


def _not_yet_stored(
    found: Sequence[Source], kept: dict[str, Source], stored: StoredCohort, log: ImportLog
) -> dict[str, Source]:
    """Two hospitals may number their slides alike, so a file never takes the place of a stored one unasked."""
    sources, others = {}, []
    for source in found:
        earlier = kept.get(source.id)
        if earlier is None:
            sources[source.id] = source
        elif source.twins or not _is_stored(source, stored):
            others += [source.place, *source.twins]
        elif source.folders:
            sources[source.id] = replace(earlier, path=source.path)
    if others:
        log.problems.append(
            f"These files have the id of a stored item, and other content: {listing(others)}. Rename them, or to "
            "replace the stored ones, name those with --remove as well."
        )
    return sources


def _is_stored(source: Source, stored: StoredCohort) -> bool:
    if source.stamp == stored.sources[source.id].stamp:
        return True
    try:
        return content_hash(source.read().array) == stored.content_hashes[source.id]
    except BadFileError:
        return False
