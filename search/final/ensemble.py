"""One config trained over several seeds: the jobs that it takes, and the predictions that come of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data_io.dataset import Indices
from ...data_io.errors import counted
from ...spaces.effective import config_hash, effective
from ...spaces.own_code import code_hashes
from ...spaces.space import Space
from ..compute.assignment import Assignment
from ..compute.executor import Executor
from ..compute.jobs import Member, TrainingJob, ensemble_logits, out_of_fold
from ..planning.plan import Plan
from ..planning.seal_log import patients_among
from ..planning.sites import site_auc
from ..planning.splits import ENOUGH_OF_A_CLASS, folds_overlap, rarest_class, share_test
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
_OTHER_DATA = (
    "This is not the data that the search used. Those who chose the config are in no test part, but may be in the "
    "validation score."
)
_FOR_DEPLOYMENT = (
    "This model was trained on all patients, so it has no test score of its own. Quote that of the rerun that it "
    "belongs to, or evaluate it on a new cohort."
)
_NAME_TEST_SITES = (
    "The test patients are from the training hospitals. To test on whole hospitals, name some with `histotune update "
    "--test-sites` before any search tunes on them."
)
_ONE_HOSPITAL = "The test part is a single hospital, so its intervals hold for that hospital alone."


@dataclass(frozen=True)
class Group:
    """A config on some splits. If `test` has items, these splits' models predict them together."""

    config: dict[str, Any]
    splits: list[int]
    test: Indices


class Refit:
    """`groups[0]` is the config on every split, which becomes the frozen model."""

    def __init__(self, plan: Plan, seeds: int, *, for_deployment: bool = False) -> None:
        self.plan, self.for_deployment = plan, for_deployment
        self.config = self.config_of(plan.space)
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
            winners = self._fold_winners or [self.config] * len(folds)
            self.groups = [Group(self.config, every_split, folds[0].test[:0])]
            self.groups += [Group(winners[split], [split], fold.test) for split, fold in enumerate(folds)]
        self.members: list[list[Member]] = []

    @staticmethod
    def config_of(space: Space) -> dict[str, Any]:
        return effective(space.recipe(space.written({})))

    @property
    def test_name(self) -> str:
        """Scores are called `test` only if their labels had no say in the config."""
        plan, searched = self.plan, self.plan.space.settings.origin
        if searched is None or not folds_overlap(plan.folds):
            return "test"
        if plan.repeats_a_search:
            return "test" if self.origin and self.origin.is_blind else "optimistic"
        return (
            "optimistic" if patients_among(plan.dataset, [searched.chosen_by or ""])[plan.test_items].any() else "test"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores must know."""
        if self.for_deployment:
            return [_FOR_DEPLOYMENT]
        notes, folds, sites = self.plan.notes, self.plan.folds, self.plan.dataset.stated_sites
        if self.plan.space.settings.origin and not self.origin:
            notes.append(_EDITED)
        if self.plan.space.settings.origin and not self.plan.repeats_a_search and self.test_name == "test":
            notes.append(_OTHER_DATA)
        if self.test_name != "test":
            notes.append(_OPTIMISTIC)
        elif self._fold_winners:
            notes.append(_BY_FOLD_WINNERS)
        if (
            len(test := self.plan.test_items)
            and (rarest := rarest_class(self.plan.dataset, test)) < ENOUGH_OF_A_CLASS / 2
        ):
            notes.append(
                f"The test part has {counted(rarest, self.plan.terms.unit)} of its rarest class, so its scores are "
                "noisy. Quote them only with their intervals."
            )
        tested, is_by_site = set(sites[test]), self.plan.scoring.sites is not None
        shares_sites = np.isin(sites[folds[0].test], sites[folds[0].train]).any()
        if len(tested) == 1 and (is_by_site or self.plan.dataset.rules.test_sites):
            notes.append(_ONE_HOSPITAL)
        if is_by_site and shares_sites:
            notes.append(_NAME_TEST_SITES)
        if site_auc(self.plan):
            if not tested:
                notes.append(_QUOTE_HELD_OUT)
            elif shares_sites:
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

    @property
    def _fold_winners(self) -> Sequence[dict[str, Any]]:
        """They won on the search's folds, and on no others."""
        return self.origin.fold_winners if self.origin and self.plan.repeats_a_search else ()

    def _of(self, group: int, seeds: Sequence[int]) -> list[Member]:
        return [member for member in self.members[group] if member.seed in seeds]
