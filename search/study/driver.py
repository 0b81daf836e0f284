"""The state of a search: which trial is next, what a report means, and when the search is over."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ...models.task import Progress
from ..compute.assignment import Failure, TrialReport
from ..compute.executor import MAX_LOST_WORKERS, WorkerDied
from ..errors import SearchFailed
from ..planning.plan import Plan
from ..record.write import Recorder
from ..stats.predictions import Predictions
from ..trial import ONE_CLASS, UNIFORM_ATTENTION, Trial
from .racing import Pruner, Stop
from .sampler import ConfigSampler

FAILURES_TO_GIVE_UP = 5
_LEAST_USEFUL_AUC = 0.55
_UNIFORM_ENTROPY = 0.999
_log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    trial: Trial
    finished: list[Progress] = field(default_factory=list)
    predictions: Predictions | None = None
    """Of the finished splits."""
    splits_trained: float = 0


class Driver:
    def __init__(self, plan: Plan, recorder: Recorder, on_news: Callable[[Trial, float], None]) -> None:
        """`on_news` gets each trial that reports or finishes, and how many trials' worth of work is under way."""
        self.trials = recorder.run.trials()
        self._plan = plan
        self._recorder = recorder
        self._scoring = recorder.run.scoring
        self._on_news = on_news
        self._settings = plan.space.settings
        self._budget = plan.space.trials
        self._sampler = ConfigSampler(plan.space, self.trials)
        self._pruner = Pruner(self._settings.objective, self.trials, recorder.run.cases)
        self._waiting = deque(trial for trial in self.trials if trial.state == "running")
        self._attempts: dict[int, _Attempt] = {}
        self._early_failures: list[str] = []

    @property
    def remaining(self) -> int:
        """At most this many trials have yet to finish."""
        return max(0, self._budget - len(self.trials)) + len(self._waiting) + len(self._attempts)

    def start_next(self) -> Trial | None:
        """An unfinished trial, or else a new one. None if there is nothing to start now."""
        if not self._waiting and len(self.trials) < self._budget:
            self._add_proposal()
        if not self._waiting:
            return None
        trial = self._waiting.popleft()
        trial.started, trial.curve = time.time(), []
        trial.block_ends = list(self._plan.block_ends) if self._can_prune(trial) else [len(self._plan.folds)]
        self._attempts[trial.number] = _Attempt(trial)
        return trial

    def receive(self, number: int, report: TrialReport) -> bool:
        """Take in a worker's report. Returns whether the trial goes on."""
        attempt = self._attempts[number]
        if isinstance(report, Failure) and report.is_machine_fault:
            raise SearchFailed(f"A worker could not read or write its files ({report.cause}). Fix that, then resume.")
        if isinstance(report, Failure):
            self._fail(attempt.trial, report)
        elif report[0].fraction < 1:
            self._receive_epoch(attempt, report[0])
        else:
            self._receive_block(attempt, report)
        if number in self._attempts:
            attempt.splits_trained = len(attempt.finished) or attempt.trial.curve[-1][0]
            self._tell(attempt.trial)
        return number in self._attempts

    def worker_lost(self, number: int) -> None:
        """The trial starts again, unless it seems to be what kills its workers."""
        if number not in self._attempts:
            return
        trial = self._attempts[number].trial
        trial.lost_workers += 1
        if trial.lost_workers >= MAX_LOST_WORKERS:
            self._fail(trial, Failure(WorkerDied().cause))
        else:
            self._recorder.update(trial)
            self._waiting.append(self._attempts.pop(number).trial)

    def _add_proposal(self) -> None:
        if trial := self._sampler.propose(len(self.trials)):
            trial.started = time.time()
            self._recorder.add(trial)
            self.trials.append(trial)
            self._waiting.append(trial)
        else:
            self._budget = len(self.trials)

    def _can_prune(self, trial: Trial) -> bool:
        return self._settings.pruning and not trial.baseline

    def _receive_epoch(self, attempt: _Attempt, progress: Progress) -> None:
        predictions = self._predictions([progress])
        cases = self._scoring.cases_within_splits(predictions)
        attempt.trial.curve.append((progress.fraction, cases.summary(self._settings.objective).metrics))
        if self._can_prune(attempt.trial) and (stop := self._pruner.after_epoch(progress.fraction, cases)):
            self._score(attempt.trial, [progress], predictions, stop)

    def _receive_block(self, attempt: _Attempt, block: list[Progress]) -> None:
        trial, first_split = attempt.trial, [one for one in block if one.split == 0]
        if trial.curve and first_split:
            cases = self._scoring.cases_within_splits(self._predictions(first_split))
            trial.curve.append((1.0, cases.summary(self._settings.objective).metrics))
        attempt.finished += block
        attempt.predictions = self._scoring.cross_fitted(self._predictions(attempt.finished), attempt.predictions)
        if len(attempt.finished) == len(self._plan.folds):
            self._score(trial, attempt.finished, attempt.predictions, None)
        elif stop := self._pruner.after_block(self._scoring.cases(attempt.predictions)):
            self._score(trial, attempt.finished, attempt.predictions, stop)

    def _score(self, trial: Trial, results: list[Progress], predictions: Predictions, stop: Stop | None) -> None:
        cases = self._scoring.cases(predictions)
        summary = cases.summary()
        trial.metrics, trial.deviations = summary.metrics, summary.deviations
        trial.splits, trial.work = len(results), sum(result.fraction for result in results)
        trial.diagnostics = _mean_diagnostics(results)
        # Calibrated risks of a rare class may all stay below a half, in a model that ranks patients well.
        still_ranks = self._scoring.recalibrates and trial.metrics.get("auc", 0) >= _LEAST_USEFUL_AUC
        collapses = {
            ONE_CLASS: cases.predicts_one_class and not still_ranks,
            UNIFORM_ATTENTION: trial.diagnostics.get("attention_entropy", 0) > _UNIFORM_ENTROPY,
        }
        trial.flags = [flag for flag, present in collapses.items() if present]
        if stop:
            trial.state, trial.cause, trial.sampler_values = "pruned", stop.cause, stop.projected
            trial.pruned_by = stop.leader
        else:
            trial.state, trial.sampler_values = "complete", [trial.metrics[name] for name in self._settings.objective]
        self._finish(trial, predictions)

    def _fail(self, trial: Trial, failure: Failure) -> None:
        _log.error("Trial %d failed: %s\n%s", trial.number, failure.cause, failure.details)
        trial.state, trial.cause = "failed", failure.cause
        self._finish(trial, None)
        self._early_failures.append(failure.cause)
        nothing_worked = all(other.state in ("failed", "running") for other in self.trials)
        if nothing_worked and (len(self._early_failures) >= FAILURES_TO_GIVE_UP or not self.remaining):
            causes = "".join(f"\n- {count} x {cause}" for cause, count in Counter(self._early_failures).most_common())
            raise SearchFailed(f"Every trial so far has failed, so the search stops. Causes:{causes}")

    def _finish(self, trial: Trial, predictions: Predictions | None) -> None:
        trial.seconds = time.time() - trial.started
        self._recorder.update(trial, predictions)
        del self._attempts[trial.number]
        self._sampler.learn(trial)
        self._pruner.admit(trial)
        self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        self._on_news(trial, sum(attempt.splits_trained for attempt in self._attempts.values()) / len(self._plan.folds))

    def _predictions(self, results: Iterable[Progress]) -> Predictions:
        return Predictions.gather((one.split, self._plan.folds[one.split].validation, one.logits) for one in results)


def _mean_diagnostics(results: list[Progress]) -> dict[str, float]:
    means = {name: np.mean([one.diagnostics.get(name, np.nan) for one in results]) for name in results[0].diagnostics}
    return {name: float(mean) for name, mean in means.items() if np.isfinite(mean)}
