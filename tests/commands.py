"""Running the `histotune` command as a user does, and reading what it leaves."""

import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from histotune.search import search
from histotune.search.record.read import Run
from histotune.search.tracking.runs import SEARCH_TAG, TRIAL_TAG
from histotune.search.tracking.store import DATABASE_FILE, MlflowStore

HISTOTUNE = str(Path(sys.executable).with_name("histotune"))


def histotune(*arguments, expect=0, **options):
    result = subprocess.run([HISTOTUNE, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == expect, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def search_locally(space, dataset, out, overrides=(), **options):
    """A `--local` search on one core, as tests run side by side. Returns its `Run`."""
    if not (database := Path(out).parent / DATABASE_FILE).exists():
        database.parent.mkdir(parents=True, exist_ok=True)
        database.write_bytes(_empty_mlflow_database())
    return Run(search(space, dataset, out, overrides=overrides, local=True, cpus=1, **options).path)


@cache
def _empty_mlflow_database():
    """Creating one takes seconds."""
    with TemporaryDirectory() as folder:
        MlflowStore(None, Path(folder))
        return Path(folder, DATABASE_FILE).read_bytes()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def mlflow_runs(folder, uri=None):
    """The client, the runs of searches and reruns, and the runs of trials."""
    client = MlflowStore(uri, folder).client
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    trials = [run for run in runs if TRIAL_TAG in run.data.tags]
    return client, [run for run in runs if run not in trials], trials


def assert_mlflow_mirrors(status, uri=None):
    client, *runs = mlflow_runs(status.path.parent, uri)
    (parent,), children = (
        [run for run in some if run.data.tags.get(SEARCH_TAG) == status.description.key] for some in runs
    )
    assert parent.info.status == "FINISHED"
    assert sorted(int(child.data.tags[TRIAL_TAG]) for child in children) == list(range(len(status.trials)))
    for child in children:
        trial = status.trials[int(child.data.tags[TRIAL_TAG])]
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.info.status == {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}[trial.state]
        assert len(client.get_metric_history(child.info.run_id, "split_accuracy")) == trial.splits
        for metric in ("accuracy", "ece"):
            assert child.data.metrics.get(metric) == (trial.metrics[metric] if trial.state == "complete" else None)
