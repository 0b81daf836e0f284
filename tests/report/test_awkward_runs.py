"""Runs that are unfinished, failed, moved or large."""

import socket
from dataclasses import replace

import numpy as np
import pytest
from commands import search_locally
from filelock import FileLock

from histotune.data_io.writer import Item, write_dataset
from histotune.search import status
from histotune.search.planning.plan import make_plan
from histotune.search.record.read import FINDINGS_FILE
from histotune.search.record.write import open_recorder
from histotune.search.reporting.effects import effects_section
from histotune.search.reporting.failures import anonymous
from histotune.search.reporting.leaderboard import all_trials, leaderboard
from histotune.search.trial import ONE_CLASS, Trial
from histotune.spaces.loading import load_space


@pytest.fixture
def failed_run(tmp_path, space, make_bags):
    """Two failed trials and no other. It reports to a loopback port of ours, on which nothing listens."""
    dataset = make_bags()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with open_recorder(tmp_path / "run", make_plan(load_space(space), dataset), "run", server) as recorder:
            for number in range(2):
                trial = Trial(number, {}, {})
                recorder.add(trial)
                cause = f"OSError: {dataset.ids[number]} is unreadable in {dataset.path}/data.arrow"
                recorder.update(replace(trial, state="failed", cause=cause))
        yield recorder.run, dataset


def test_failures_are_grouped_without_ids_or_paths(failed_run, write_report):
    written = write_report(failed_run[0])
    assert "No trial is complete" in written.html
    assert written.table("failures") == [
        {"cause": "OSError: [id] is unreadable in [path]", "count": "2", "trials": "0, 1"}
    ]


def test_only_paths_and_ids_are_hidden(failed_run):
    texts = ["No file '/home/Jane Doe/x.pt'", "patient-0-001_a.npy", "1/2 of </b>"]
    assert anonymous(failed_run[0], texts) == ["No file '[path]'", "[id]_a.npy", "1/2 of </b>"]


def test_a_moved_dataset_is_a_note_until_it_is_named(failed_run, write_report, tmp_path):
    run, dataset = failed_run
    moved = dataset.path.rename(tmp_path / "moved")
    found = write_report(run, data=moved)
    assert found.notes == [] and found.table("distances")
    missing = write_report(run)
    assert "--data" in missing.notes[0] and "--data" in missing.html
    assert not (missing.path.parent / "distances.csv").exists()


def test_an_unreachable_mlflow_is_a_note(failed_run, write_report):
    written = write_report(failed_run[0], mlflow=True)
    assert written.path.exists() and "MLflow did not take the report" in written.notes[0]


def test_a_running_search_keeps_mlflow_to_itself(failed_run, write_report):
    with FileLock(failed_run[0].path / ".lock"):
        (note,) = write_report(failed_run[0], mlflow=True).notes
    assert "A search is running" in note


def test_one_interrupted_trial_on_thirty_classes_of_images(tmp_path, write_report):
    pixels = np.random.default_rng(0).integers(256, size=(90, 32, 32, 3), dtype=np.uint8)
    items = [Item(id=f"i{n}", patient=f"p{n}", label=f"类\x01{n % 30}", array=pixels[n]) for n in range(90)]
    space = {
        "task": "multiscale",
        "trials": 1,
        "evaluation": {"validation": 0.34},
        "model": {"backbone": "test_resnet", "weights": "random", "image_size": 32, "crops": 0},
        "training": {"epochs": 1, "precision": "float32"},
    }
    run = search_locally(space, write_dataset(tmp_path / "images", "images", items), tmp_path / "run")
    (run.path / FINDINGS_FILE).unlink()
    written = write_report(run)
    assert "The baseline is the winner" in written.html and "Descriptors" not in written.html
    assert len(written.table("confusion")) == 900
    assert "类 29" in written.figures["Confusion matrix"]


def test_pruned_and_one_class_trials_are_never_ranked(tmp_path, space, bags):
    run = search_locally(space | {"trials": 3, "objective": "accuracy"}, bags, tmp_path / "run")
    result = status(run.path)
    sound, pruned, collapsed = result.trials
    sound.flags, pruned.state, collapsed.flags = [], "pruned", [ONE_CLASS]
    pruned.metrics["accuracy"] = collapsed.metrics["accuracy"] = 1.0
    assert [(entry.rank, entry.trial) for entry in leaderboard(run, result).entries] == [
        (1, sound),
        (None, collapsed),
    ]
    row = all_trials(result.trials).rows[1]
    assert row["partial_accuracy"] == 1 and "accuracy" not in row


def test_importance_finds_a_conditional_parameter_from_pruned_trials(failed_run):
    space = {
        "objective": ["ece", "nll"],
        "rate": {"log_uniform": [0.01, 1]},
        "augmentation": {
            "one_of": [
                {"name": "common", "q": {"uniform": [0, 1]}},
                {"name": "rare", "q": {"uniform": [0, 1]}},
            ]
        },
    }

    def trial(number, rate, q):
        branch = "rare" if number < 3 else "common"
        params = {"rate": rate, "augmentation": branch, f"augmentation.{branch}.q": q}
        return Trial(number, params, {}, state="pruned", sampler_values=[rate, q])

    draws = np.random.default_rng(0).uniform(0.01, 1, (200, 2)).tolist()
    result = status(failed_run[0].path)
    result = replace(
        result,
        description=replace(result.description, space=space),
        trials=[trial(number, *draw) for number, draw in enumerate(draws)],
    )
    shares = {row["parameter"]: row["importance"] for row in effects_section(result).tables[0].rows}
    assert shares["augmentation.common.q"] > 0.8
    assert "augmentation.rare.q" not in shares
