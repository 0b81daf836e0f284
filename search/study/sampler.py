"""Optuna proposes the next config, and never one that the search already has."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import optuna
from optuna.trial import TrialState

from ...data_io.errors import InputError
from ...models.metrics import METRICS
from ...spaces.effective import config_hash, effective
from ...spaces.sampling import distributions, suggest
from ...spaces.settings import MAX_TRIALS
from ...spaces.space import Space
from ...spaces.tree import Params, count, grid
from ..record.write import directions
from ..trial import Trial

_SAMPLER_ATTEMPTS = 3
_RANDOM_ATTEMPTS = 100


class ConfigSampler:
    """The sampler works on a study in memory: each of its reads and writes would cost a query on disk."""

    def __init__(self, space: Space, trials: list[Trial]) -> None:
        self._space = space
        self._study = optuna.create_study(directions=directions(space))
        self._asked: dict[int, optuna.Trial] = {}
        self._seen = {config_hash(trial.config) for trial in trials}
        for trial in trials:
            self.learn(trial)

    def propose(self, number: int) -> Trial | None:
        """None once every config of the space has been proposed."""
        if number == 0 and self._space.has_baseline:
            return self._if_new(Trial(number, {}, effective(self._space.baseline()), baseline=True))
        for sampler in self._samplers(number):
            self._study.sampler = sampler
            asked = self._study.ask()
            if trial := self._if_new(self._trial(number, suggest(self._space.tree, asked))):
                self._asked[number] = asked
                return trial
            self._study.tell(asked, state=TrialState.FAIL)
        return next(filter(None, (self._if_new(self._trial(number, params)) for params in self._grid)), None)

    def learn(self, trial: Trial) -> None:
        if trial.state == "running" or not trial.params:
            return
        # TPE passes over failed trials, and would go on proposing a region that crashes.
        values = trial.sampler_values or [-METRICS[name].sign * math.inf for name in self._space.settings.objective]
        if asked := self._asked.pop(trial.number, None):
            self._study.tell(asked, values)
        else:
            known = distributions(self._space.tree, trial.params)
            self._study.add_trial(optuna.create_trial(params=trial.params, distributions=known, values=values))

    @cached_property
    def _grid(self) -> Iterator[Params]:
        """The grid sampler, and the others' last resort in a small space."""
        return iter(grid(self._space.tree) if count(self._space.tree) <= MAX_TRIALS else ())

    def _samplers(self, number: int) -> Iterator[optuna.samplers.BaseSampler]:
        """Seeded by the trial's number, so that a resumed search does not replay its first proposals."""
        settings = self._space.settings
        if settings.sampler == "grid":
            return
        random = np.random.default_rng([settings.seed, number])
        for attempt in range(_SAMPLER_ATTEMPTS + _RANDOM_ATTEMPTS):
            seed = int(random.integers(2**31))
            if settings.sampler == "tpe" and attempt < _SAMPLER_ATTEMPTS:
                yield optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)
            else:
                yield optuna.samplers.RandomSampler(seed)

    def _trial(self, number: int, params: Params) -> Trial:
        written = self._space.written(params)
        try:
            return Trial(number, params, effective(self._space.recipe(written)))
        except InputError:
            # A rare combination that the space's check did not meet. Its worker records the cause.
            return Trial(number, params, written)

    def _if_new(self, trial: Trial) -> Trial | None:
        key = config_hash(trial.config)
        if key in self._seen:
            return None
        self._seen.add(key)
        return trial
