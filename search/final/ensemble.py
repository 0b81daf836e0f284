"""One config trained over several seeds: the jobs that it takes, and the predictions that come of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data_io.dataset import Indices
from ...models.temperature import fit_temperature
from ...spaces.effective import config_hash, effective
from ...spaces.own_code import code_hashes
from ..compute.assignment import Assignment
from ..compute.executor import Executor
from ..compute.jobs import Member, TrainingJob
from ..planning.plan import Plan
from ..planning.splits import share_test
from ..stats.predictions import Predictions

_PICKED_ON_TEST_PATIENTS = "This config was picked on folds that hold its test patients: its test score is optimistic."
_BY_FOLD_WINNERS = (
    "The folds overlap, so the test score is the search's and not this model's: each fold is tested with the config "
    "that won on its validation part alone. Under TPE or pruning, all folds still had a say in what was tried."
)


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
    def notes(self) -> list[str]:
        """What a reader of the scores must know."""
        if not self.plan.space.settings.origin:
            return []
        notes = (
            []
            if self.origin
            else ["The recipe or its code was edited after its export, so this does not repeat a trial."]
        )
        if not self.folds_share_test:
            notes.append(_BY_FOLD_WINNERS if self.origin and self.origin.fold_winners else _PICKED_ON_TEST_PATIENTS)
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

    def validation(self, seeds: Sequence[int], group: int = 0) -> Predictions:
        """Out-of-fold logits, averaged over `seeds`."""
        return Predictions.gather(
            (
                split,
                self.plan.folds[split].validation,
                np.mean([one.validation_logits for one in self._of(group, seeds) if one.split == split], axis=0),
            )
            for split in self.groups[group].splits
        )

    def temperature(self, seeds: Sequence[int], group: int = 0) -> float:
        out_of_fold, dataset = self.validation(seeds, group), self.plan.dataset
        return fit_temperature(
            out_of_fold.logits,
            dataset.labels[out_of_fold.items],
            len(set(dataset.patients[out_of_fold.items])),
        )

    def test(self, seeds: Sequence[int], *, scaled: bool) -> Predictions | None:
        """Each test part's logits under the ensemble of its own models."""
        parts = []
        for number, group in enumerate(self.groups):
            if len(group.test):
                logits = np.mean(
                    [one.also_predicted.logits for one in self._of(number, seeds) if one.also_predicted],
                    axis=0,
                )
                parts.append((group.splits[0], group.test, logits / (self.temperature(seeds, number) if scaled else 1)))
        return Predictions.gather(parts) if parts else None

    def _of(self, group: int, seeds: Sequence[int]) -> list[Member]:
        return [member for member in self.members[group] if member.seed in seeds]
