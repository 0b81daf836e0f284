"""Bringing a set of slides into the cache: those that are not there yet are checked, then extracted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from torch import nn

from ...data_io.cohort import Cohort
from ...data_io.errors import InputError, counted, listing
from ...data_io.slides.readers import open_slide
from ...data_io.slides.resolution import GivenMpp, NoResolutionError
from ...data_io.sources import BadFileError, Content, Source
from ...models.allocator import keep_freed_memory
from ...models.backbones.hashing import tensors_hash
from ...models.encoders.catalogue import load_trunk
from ...models.encoders.encoder import Encoder
from ..compute.choice import choose_executor
from ..compute.executor import Executor
from ..logs import logging_to
from ..planning.resources import Needs, Slots, use_slot
from ..privacy import keep_private
from .cache import Cache
from .extract import Extracted, SlideFacts, extract
from .settings import Extraction
from .workers import MEMORY_PER_WORKER, WORKER_LOG_FILE, SlideJob, map_slides

_LISTED = 20
# The network as it was loaded, its copy for inference, and its copy in Ray's store.
_COPIES_OF_WEIGHTS = 3


class OnSlide(Protocol):
    def __call__(self, done: int, total: int, news: str | None = None, /) -> object: ...


def with_encoder(settings: Extraction) -> tuple[Extraction, nn.Module]:
    """The network, and the settings with its weights' hash. Settings that have one must get the same."""
    keep_private()
    trunk = load_trunk(settings.encoder, settings.weights, settings.patch_size)
    found = tensors_hash(trunk.state_dict().values())
    if settings.weights_hash not in (None, found):
        raise InputError(
            f"The weights of {settings.encoder} in {settings.weights or 'the hub'} are not those that made the "
            "training features. Give the original ones with --weights."
        )
    return settings.model_copy(update={"weights_hash": found}), trunk


@dataclass
class Extractor:
    settings: Extraction
    trunk: nn.Module
    cache: Cache
    mpps: Mapping[str, GivenMpp]
    address: str | None = None
    local: bool = False
    skip_bad: bool = False
    on_progress: OnSlide | None = None
    outcomes: dict[str, SlideFacts | BadFileError] = field(default_factory=dict)
    reused: int = 0

    def run(self, sources: Sequence[Source]) -> None:
        """Give each slide its outcome. Only a missing resolution stops the work, and does so before it starts."""
        for source in sources:
            self._look_up(source)
        self.reused = sum(isinstance(outcome, SlideFacts) for outcome in self.outcomes.values())
        if pending := [source for source in sources if source.id not in self.outcomes]:
            executor = choose_executor(self.address, self.local)
            with logging_to(self.cache.folder / WORKER_LOG_FILE), executor:
                self.outcomes |= {name: fault for name, fault in self._map(executor, _check, pending) if fault}
                self._require_resolutions(sources)
                self._extract(executor, [source for source in pending if source.id not in self.outcomes], sources)
        self._require_resolutions(sources)

    def readable(self, cohort: Cohort) -> Cohort:
        """The cohort as the importer takes it: reading a slide gives its features, or raises its fault."""
        members = [
            replace(member, source=replace(member.source, read=partial(self._content, member.source.id)))
            for member in cohort.members
        ]
        return replace(cohort, members=members)

    def remarks(self, slide: str) -> tuple[str, ...]:
        facts = self.outcomes[slide]
        return facts.remarks + self.mpps[slide].remarks(facts.mpp) if isinstance(facts, SlideFacts) else ()

    def notes(self) -> list[str]:
        slides: dict[str, list[str]] = {}
        for slide, facts in sorted(self.outcomes.items()):
            for remark in self.remarks(slide):
                assert isinstance(facts, SlideFacts)
                slides.setdefault(remark, []).append(f"{slide} ({_in_brief(facts)})")
        return [f"{counted(len(names), 'slide')} {remark}: {listing(names, 3)}." for remark, names in slides.items()]

    def _look_up(self, source: Source) -> None:
        try:
            facts = self.cache.find(source)
            if facts and self.mpps[source.id].settle(facts.stated_mpp) == facts.mpp:
                self.outcomes[source.id] = facts
        except BadFileError as error:
            self.outcomes[source.id] = error

    def _map[Result](
        self, executor: Executor, work: Callable[[Path, GivenMpp, Slots], Result], sources: Sequence[Source]
    ) -> Iterator[tuple[str, Result | BadFileError]]:
        jobs = [SlideJob(source.id, Path(source.place).absolute(), self.mpps[source.id]) for source in sources]
        weights = sum(tensor.nbytes for tensor in self.trunk.state_dict().values())
        return map_slides(executor, work, jobs, Needs(MEMORY_PER_WORKER + _COPIES_OF_WEIGHTS * weights))

    def _require_resolutions(self, sources: Sequence[Source]) -> None:
        if not self.skip_bad and any(isinstance(outcome, NoResolutionError) for outcome in self.outcomes.values()):
            places: dict[str, list[str]] = {}
            for source in sources:
                if isinstance(fault := self.outcomes.get(source.id), BadFileError):
                    places.setdefault(str(fault), []).append(source.place)
            problems = []
            for fault, names in places.items():
                subject = f"Each of {listing(names, _LISTED)}" if len(names) > 1 else names[0]
                problems.append(f"{subject} {fault}. --skip-bad leaves it out.")
            raise InputError(*problems)

    def _extract(self, executor: Executor, pending: Sequence[Source], sources: Sequence[Source]) -> None:
        tell: Callable[..., object] = self.on_progress or (lambda *_: None)
        kept = f"{self.reused:,} of {counted(len(sources), 'slide')} were done before." if self.reused else None
        tell(0, len(pending), kept)
        for name, fault in self.outcomes.items():
            if isinstance(fault, BadFileError):
                tell(0, len(pending), f"{name} {fault}.")
        outcomes = self._map(executor, _ExtractSlide(self.settings, self.trunk), pending)
        for done, (name, outcome) in enumerate(outcomes, start=1):
            if isinstance(outcome, Extracted):
                self.cache.keep(name, outcome)
                self.outcomes[name] = outcome.facts
                tell(done, len(pending), f"{name}: {_in_brief(outcome.facts)}")
            else:
                self.outcomes[name] = outcome
                tell(done, len(pending), f"{name} {outcome}.")

    def _content(self, slide: str) -> Content:
        outcome = self.outcomes[slide]
        if isinstance(outcome, BadFileError):
            raise outcome
        return self.cache.content(slide, outcome.side)


def _in_brief(facts: SlideFacts) -> str:
    return f"{counted(facts.patches, 'patch', 'patches')}, scanned at {facts.mpp:.3g} microns per pixel"


def _check(path: Path, given: GivenMpp, slots: Slots) -> None:
    with open_slide(path) as slide:
        given.settle(slide.stated_mpp)


@dataclass
class _ExtractSlide:
    """The weights travel with the work, so nodes need neither the hub nor the user's file."""

    settings: Extraction
    trunk: nn.Module
    encoder: Encoder | None = None
    """Built by each worker, for its first slide."""

    def __call__(self, path: Path, given: GivenMpp, slots: Slots) -> Extracted:
        device = use_slot(slots.cpus, slots.gpus)
        if self.encoder is None:
            keep_freed_memory()
            self.encoder = Encoder(self.trunk, self.settings.patch_size, self.settings.precision, device)
        return extract(path, given, self.settings, self.encoder, slots.cpus)
