"""One config trained over several seeds: the jobs that it takes, and the predictions that come of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data_io.dataset import Indices
from ...spaces.effective import config_hash, effective
from ...spaces.own_code import code_hashes
from ..compute.assignment import Assignment
from ..compute.executor import Executor
from ..compute.jobs import Member, TrainingJob, ensemble_logits, out_of_fold
from ..planning.plan import Plan
from ..planning.sites import site_auc
from ..planning.splits import folds_overlap, share_test
from ..stats.predictions import Predictions
from ..stats.recalibration import Recalibration

_EDITED = "The recipe or its code was edited after its export, so this does not repeat a trial."
_OPTIMISTIC = (
    "There is no test score: the folds overlap, and their test patients helped to pick this config. For one, export "
    "the winner of a new search, without --trial or --top."
)
_BY_FOLD_WINNERS = (
    "The folds overlap, so the test score is the search's and not this model's: each fold is tested with the config "
    "that won on its validation part alone."
)
_SAME_HOSPITALS = (
    "Sites predict the label, and the test part is from the training hospitals. A new one may score lower."
)
_QUOTE_HELD_OUT = "Sites predict the label. For a new hospital, report the search's score with hospitals held out."
_ONE_HOSPITAL = "The test part is a single hospital, so its intervals hold for that hospital alone."


@dataclass(frozen=True)
class Group:
    """A config on some splits. If `test` has items, these splits' models predict them together."""

    config: dict[str, Any]
    splits: list[int]
    test: Indices


class Refit:
    """`groups[0]` is the config on every split, which becomes the frozen model."""

    def __init__(self, plan: Plan, seeds: int) -> None:
        self.plan = plan
        self.config = effective(plan.space.recipe(plan.space.written({})))
        origin = plan.space.settings.origin
        # What the export says of its trial no longer holds once the recipe has been edited.
        same_code = origin and code_hashes(plan.space.code).items() <= origin.code.items()
        self.origin = origin if origin and same_code and origin.recipe == config_hash(self.config) else None
        self.seeds = [plan.space.settings.seed + offset for offset in range(seeds)]
        folds, every_split = plan.folds, list(range(len(plan.folds)))
        self.folds_share_test = share_test(folds)
        if self.folds_share_test:
            self.groups = [Group(self.config, every_split, folds[0].test)]
        else:
            winners = (self.origin and self.origin.fold_winners) or [self.config] * len(folds)
            self.groups = [Group(self.config, every_split, folds[0].test[:0])]
            self.groups += [Group(winners[split], [split], fold.test) for split, fold in enumerate(folds)]
        self.members: list[list[Member]] = []

    @property
    def test_name(self) -> str:
        """Scores are called `test` only if their labels had no say in the config."""
        was_searched = self.plan.space.settings.origin is not None
        is_blind = self.origin is not None and self.origin.is_blind
        return "optimistic" if was_searched and folds_overlap(self.plan.folds) and not is_blind else "test"

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores must know."""
        notes, folds, sites = [], self.plan.folds, self.plan.dataset.stated_sites
        if self.plan.space.settings.origin and not self.origin:
            notes.append(_EDITED)
        if self.test_name != "test":
            notes.append(_OPTIMISTIC)
        elif self.origin and self.origin.fold_winners:
            notes.append(_BY_FOLD_WINNERS)
        tested = set(sites[np.concatenate([fold.test for fold in folds])])
        if self.plan.scoring.sites is not None and len(tested) == 1:
            notes.append(_ONE_HOSPITAL)
        if site_auc(self.plan):
            if not tested:
                notes.append(_QUOTE_HELD_OUT)
            elif np.isin(sites[folds[0].test], sites[folds[0].train]).any():
                notes.append(_SAME_HOSPITALS)
        return notes

    def jobs(self, executor: Executor) -> list[TrainingJob]:
        """By group, then by seed. The first seed is the search's, which repeats the trial."""
        whole = Assignment.of(self.plan, executor.share)
        return [
            TrainingJob(
                replace(
                    whole,
                    splits=[whole.splits[n] for n in group.splits],
                    context=replace(whole.context, seed=seed),
                ),
                group.config,
                group.test,
                self.origin.block_ends if self.origin and seed == self.seeds[0] else (),
            )
            for group in self.groups
            for seed in self.seeds
        ]

    def receive(self, trained: Sequence[list[Member]]) -> None:
        step = len(self.seeds)
        self.members = [
            [one for job in trained[start : start + step] for one in job] for start in range(0, len(trained), step)
        ]

    def validation(self, seed: int) -> Predictions:
        """One seed's out-of-fold predictions, as the search scores a trial's."""
        return self.plan.scoring.cross_fitted(out_of_fold(self.plan, self._of(0, [seed])))

    def recalibration(self, seeds: Sequence[int], group: int = 0) -> Recalibration:
        return self.plan.scoring.recalibration(out_of_fold(self.plan, self._of(group, seeds)))

    def test(self, seeds: Sequence[int], *, recalibrated: bool = True) -> Predictions | None:
        """Each test part's logits under the ensemble of its own models."""
        parts = []
        for number, group in enumerate(self.groups):
            if len(group.test):
                logits = ensemble_logits(self._of(number, seeds))
                if recalibrated:
                    logits = self.recalibration(seeds, number)(logits)
                parts.append((group.splits[0], group.test, logits))
        return Predictions.gather(parts) if parts else None

    def _of(self, group: int, seeds: Sequence[int]) -> list[Member]:
        return [member for member in self.members[group] if member.seed in seeds]
