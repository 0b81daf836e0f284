"""MLflow as a view of the run folder, which can be replayed without duplicates. No slide or patient id enters it."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ...data_io.dataset import Dataset
from ...spaces.effective import flatten
from ..record.read import SPACE_FILE, Run
from ..stats.selection import winner
from ..terms import SCORED_PARTS
from ..trial import Trial
from ..wording import shareable
from .store import MlflowStore

SEARCH_TAG = "histotune.search"
TRIAL_TAG = "histotune.trial"
_PARENT_TAG = "histotune.parent_of"
_COUNT_TAG = "histotune.trials_shown"
_STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_NEUTRAL_STRENGTHS = {"beta": 0.0, "sigma": 0.0, "q": 1.0}


class MlflowView:
    """A parent run for the search, and a child run for each finished trial."""

    def __init__(self, run: Run, store: MlflowStore) -> None:
        self._run = run
        self._client = store.client
        about = run.description
        self._experiment = store.experiment(about.dataset_name, about.fingerprint, about.synthetic)
        # Reading thousands of runs takes seconds, and the parent says whether any can be missing.
        parents = list(self._runs_tagged(_PARENT_TAG))
        finished = [str(trial.number) for trial in run.trials() if trial.state != "running"]
        is_whole = any(parent.data.tags.get(_COUNT_TAG) == str(len(finished)) for parent in parents)
        existing = {
            one.data.tags.get(TRIAL_TAG): one.info for one in (parents if is_whole else self._runs_tagged(SEARCH_TAG))
        }
        # A run is closed last, so an open one may lack some of its values.
        self._shown = {
            key for key, info in existing.items() if info.status != "RUNNING" or info.lifecycle_stage == "deleted"
        }
        self._shown.update(finished if is_whole else ())
        self._ids = {key: info.run_id for key, info in existing.items()}
        self._parent = self._open(None, about.name, about.created, {_PARENT_TAG: about.key})

    def show_trial(self, trial: Trial) -> None:
        if str(trial.number) in self._shown:
            return
        name = f"{self._run.description.name}-{'baseline' if trial.baseline else trial.number}"
        tags = {TRIAL_TAG: str(trial.number), "mlflow.parentRunId": self._parent, "state": trial.state}
        # An error's own text could name a slide, so only its type goes out.
        cause = (trial.cause or "").partition(":")[0]
        tags |= {key: text for key, text in {"cause": cause, "flags": ", ".join(trial.flags)}.items() if text}
        run_id = self._open(str(trial.number), name, trial.started, tags)
        ended = trial.started + trial.seconds
        params = neutral_columns(self._run.description.space["task"]) | recipe_columns(trial.config)
        _log(self._client, run_id, list(self._trial_metrics(trial)), params, ended)
        self._client.set_terminated(run_id, _STATUSES[trial.state], _milliseconds(ended))
        self._shown.add(str(trial.number))

    def show_search(self, trials: list[Trial], artifacts: list[Path]) -> None:
        """Bring the parent run up to date, and close it."""
        finished = [trial for trial in trials if trial.state != "running"]
        best = winner(trials, self._run.objectives)
        values = {f"best_{name}": value for name, value in (best.metrics if best else {}).items()}
        if findings := self._run.findings():
            estimate = findings.estimate
            values |= {"estimate_value": estimate.value, "estimate_low": estimate.low, "estimate_high": estimate.high}
        settings = {
            key: self._run.description.space[key] for key in ("task", "objective", "sampler", "seed", "evaluation")
        }
        ended = max((trial.started + trial.seconds for trial in finished), default=self._run.description.created)
        _log(
            self._client,
            self._parent,
            [(name, value, len(finished)) for name, value in values.items()],
            flatten(settings),
            ended,
        )
        if best:
            self._client.set_tag(self._parent, "best_trial", best.number)
        for path in (self._run.path / SPACE_FILE, *artifacts):
            self._client.log_artifact(self._parent, str(path))
        self._client.set_tag(self._parent, _COUNT_TAG, sum(str(trial.number) in self._shown for trial in finished))
        self._client.set_terminated(self._parent, "FINISHED" if len(finished) == len(trials) else "KILLED")

    def _runs_tagged(self, tag: str) -> Iterator[Any]:
        from mlflow.entities import ViewType

        query, token = f"tags.`{tag}` = '{self._run.description.key}'", None
        while True:
            page = self._client.search_runs([self._experiment], query, ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _open(self, key: str | None, name: str, started: float, tags: dict[str, str]) -> str:
        if key not in self._ids:
            tags = tags | {SEARCH_TAG: self._run.description.key, "search": self._run.description.name}
            tags |= _scoring_tags(self._run.terms.as_columns() | {"target": self._run.description.target})
            self._ids[key] = self._client.create_run(self._experiment, _milliseconds(started), tags, name).info.run_id
        return self._ids[key]

    def _trial_metrics(self, trial: Trial) -> Iterator[tuple[str, float, int]]:
        """A pruned trial's scores get other names, so that no table or chart ranks them with complete ones."""
        if trial.state == "failed":
            return
        prefix = "partial_" if trial.state == "pruned" else ""
        values = trial.metrics | {f"{name}_sd": value for name, value in trial.deviations.items()}
        yield from ((prefix + name, value, 0) for name, value in values.items())
        yield from ((name, value, 0) for name, value in (trial.diagnostics | {"splits": trial.splits}).items())
        followed = list(dict.fromkeys(["accuracy", "auc", *self._run.objectives]))
        by_split = self._run.cases(trial.number).split_scores
        for name in followed:
            yield from ((f"split_{name}", float(value), split) for split, value in enumerate(by_split[name]))
        for epoch, (_, scores) in enumerate(trial.curve, start=1):
            yield from ((f"epoch_{name}", value, epoch) for name, value in scores.items())


def show_rerun(
    store: MlflowStore, dataset: Dataset, name: str, recipe: dict[str, Any], results: dict[str, Any], model: Path
) -> str:
    """Log a rerun with its model. Returns the model's URI."""
    experiment = store.experiment(dataset.path.name, dataset.fingerprint, dataset.synthetic)
    run_id = store.client.create_run(
        experiment,
        tags={"state": "deployment" if results["for_deployment"] else "rerun"} | _scoring_tags(results),
        run_name=name,
    ).info.run_id
    metrics = [(f"{part}_{key}", value, 0) for part in SCORED_PARTS for key, value in results.get(part, {}).items()]
    _log(store.client, run_id, metrics, recipe_columns(recipe), time.time())
    store.client.log_artifacts(run_id, str(model), model.name)
    store.client.set_terminated(run_id)
    return f"runs:/{run_id}/{model.name}"


def _scoring_tags(columns: Mapping[str, Any]) -> dict[str, str]:
    return {key: columns[key] for key in ("level", "positive", "target") if columns[key]}


def _log(
    client: Any, run_id: str, metrics: list[tuple[str, float, int]], params: Mapping[str, Any], when: float
) -> None:
    """Timestamps come from the record, because MLflow drops only exact repeats."""
    from mlflow.entities import Metric, Param

    client.log_batch(
        run_id,
        [Metric(name, value, _milliseconds(when), step) for name, value, step in metrics if math.isfinite(value)],
        [Param(re.sub(r"[^\w.\- /]", "_", name), str(shareable(value))) for name, value in params.items()],
    )


def recipe_columns(recipe: dict[str, Any]) -> dict[str, Any]:
    """Augmentations go by name, not position, so that β, σ and q each have one column across searches."""
    config = dict(recipe)
    steps = config.pop("augmentation", [])
    steps = steps if isinstance(steps, list) else [steps]
    params = flatten(config) | {"augmentation": " + ".join(step["name"] for step in steps) or "none"}
    for step in steps:
        for key, value in step.items():
            if key != "name":
                params[f"{step['name']}.{key}" if f"augmentation.{key}" in params else f"augmentation.{key}"] = value
    return params


@cache
def neutral_columns(task: str) -> dict[str, float]:
    """The strengths at which the task's augmentations change nothing, for a trial that does not use them.

    MLflow's parallel coordinates drop a run that lacks a value, or draw it above the largest one.
    """
    from ...spaces.tasks import TASKS

    components = TASKS[task].recipe.model_json_schema()["$defs"].values()
    settings = {name for component in components for name in component.get("properties", ())}
    return {f"augmentation.{name}": value for name, value in _NEUTRAL_STRENGTHS.items() if name in settings}


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
