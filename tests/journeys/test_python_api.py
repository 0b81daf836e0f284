"""Searches and reruns from Python, sharing one Ray session."""

import csv
import os
import subprocess
import sys
import time
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from commands import assert_mlflow_mirrors, mlflow_runs, search_locally
from variants import variant

from histotune.data_io.csv_files import write_csv
from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_images
from histotune.data_io.synthetic import write_synthetic_images
from histotune.models.fitting import apply, fit
from histotune.models.mil.recipe import MilRecipe
from histotune.models.task import Context
from histotune.search import SearchFailed, export, predict, rerun, search, status
from histotune.search.compute.ray.session import ray_session
from histotune.search.planning.plan import as_splits
from histotune.search.record.read import Run
from histotune.search.stats.predictions import Predictions


@pytest.fixture(scope="module", autouse=True)
def session():
    with ray_session():
        yield


def test_the_nested_estimate_scores_each_outer_fold_with_a_winner_that_never_saw_it(space, make_bags, tmp_path):
    dataset, accuracies = make_bags(40, signal=0.5), []
    run = search_locally(
        space | {"objective": "accuracy"}, dataset, tmp_path / "run", ["trials=3", "evaluation.nested=2"]
    )
    outer = [Run(run.path / f"nested/{fold}") for fold in range(2)]
    assert sorted([*outer[0].folds[0].test, *outer[1].folds[0].test]) == list(range(len(dataset)))
    for inner in outer:
        assert not any(set(fold.test) & {*fold.train, *fold.validation} for fold in inner.folds)
        recipe, test = MilRecipe.model_validate(status(inner.path).best.config), inner.folds[0].test
        context = Context(seed=0, epoch_size=max(len(fold.train) for fold in inner.folds), keep_weights=True)
        models = list(fit(recipe, dataset, as_splits(inner.folds), context))
        logits = np.mean([apply(recipe, one.weights, 2, dataset, test, "cpu").logits for one in models], axis=0)
        out_of_fold = Predictions.gather((one.split, inner.folds[one.split].validation, one.logits) for one in models)
        logits = inner.scoring.recalibration(out_of_fold)(logits)
        accuracies.append(np.mean(logits.argmax(axis=1) == dataset.labels[test]))
    estimate = run.findings().estimate
    assert (estimate.method, estimate.patients) == ("nested", 40)
    assert estimate.value == pytest.approx(np.mean(accuracies))


def test_local_writes_the_record_that_ray_does_with_one_trial_at_a_time(space, make_bags, tmp_path):
    dataset, space = (
        make_bags(60, signal=0.5, site=lambda patient: str(patient % 6)),
        space | {"trials": 14, "evaluation": {"splits": 9}},
    )
    on_ray = Run(search(space, dataset, tmp_path / "ray", parallel=1, cpus=1).path)
    local = search_locally(space, dataset, tmp_path / "local")

    def record(run):
        files = [run.path / name for name in ("findings.json", "space.yaml", "splits.arrow")]
        trials = [replace(trial, started=0, seconds=0) for trial in run.trials()]
        return trials, [path.read_bytes() for path in [*files, *sorted(run.path.glob("predictions/*"))]]

    assert record(local) == record(on_ray)
    assert {trial.state for trial in local.trials()} == {"complete", "pruned"} and local.findings().sites.metrics


def test_a_site_signature_is_exposed(space, make_bags, tmp_path):
    dataset = make_bags(60, signal=0, site=lambda patient: str(patient % 8), site_signal=3)
    space["training"] |= {"epochs": 6, "learning_rate": 0.03}
    result = search(space | {"objective": "auc"}, dataset, tmp_path / "run", local=True, cpus=1)
    assert result.best.metrics["auc"] > 0.9 > 0.75 > result.findings.sites.metrics["auc"]
    assert any("Sites predict the label" in sentence for sentence in result.verdict)


@pytest.mark.parametrize("local", [False, True])
def test_a_time_budget_stops_a_search_that_is_under_way(space, bags, tmp_path, monkeypatch, local):
    real_clock, hours = time.monotonic, []
    for module in ("study.run", "compute.local", "compute.ray.tune"):
        clock = SimpleNamespace(monotonic=lambda: real_clock() + 3600 * len(hours))
        monkeypatch.setattr(f"histotune.search.{module}.time", clock)

    def take_an_hour_a_trial(update):
        hours[:] = range(update.finished)

    options = {"parallel": 1, "cpus": 1, "local": local, "on_update": take_an_hour_a_trial}
    stopped = search(space, bags, tmp_path / "run", time_budget=timedelta(hours=2.5), **options)
    assert len(stopped.trials) - stopped.unfinished == 3
    resumed = search_locally(space, bags, tmp_path / "run").trials()
    assert (len(resumed), resumed[:3]) == (6, stopped.trials[:3])


def test_mlflow_catches_up_after_an_outage(space, bags, tmp_path):
    (tmp_path / ".mlflow.db.lock").mkdir()
    result = search(space, bags, tmp_path / "run", local=True, cpus=1)
    assert (len(result.trials), result.unfinished) == (6, 0)
    assert "MLflow is behind" in result.notes[0]
    (tmp_path / ".mlflow.db.lock").rmdir()
    assert_mlflow_mirrors(search(space, bags, tmp_path / "run"))


def test_a_search_in_which_every_trial_diverges_says_so(space, bags, tmp_path):
    space["training"]["learning_rate"] = {"uniform": [1e37, 2e37]}
    with pytest.raises(SearchFailed, match="5 x Diverged"):
        search(space | {"baseline": False, "trials": 100}, bags, tmp_path / "run")
    assert [run.info.status for run in mlflow_runs(tmp_path)[2]] == ["FAILED"] * 5


def test_provided_folds_are_each_tested_by_their_own_models(space, make_bags, tmp_path):
    sides = ["test", "validation", "train"]
    dataset = make_bags(signal=3, parts=lambda patient: tuple(sides[(patient // 10 + k) % 3] for k in range(3)))
    export(search_locally(space | {"evaluation": {}}, dataset, tmp_path / "run").path, tmp_path / "best.yaml")
    (final,) = rerun(tmp_path / "best.yaml", tmp_path / "final", seeds=1, local=True, cpus=1)
    with (final.path / "predictions.csv").open() as file:
        tested = {(int(row["split"]), row["id"]) for row in csv.DictReader(file) if row["part"] == "test"}
    assert tested == {(k, dataset.ids[item]) for k, fold in enumerate(dataset.folds) for item in fold.test}
    assert final.metrics["test"]["auc"] > 0.8


def test_images_go_from_a_search_to_a_table_of_reruns_and_predictions(tmp_path):
    files = write_synthetic_images(tmp_path / "files", images=80)
    dataset = ingest_images(files.source, tmp_path / "data", labels=files.labels)
    space = {
        "task": "multiscale",
        "objective": ["accuracy", "ece"],
        "evaluation": {"test": 0.2, "splits": 1},
        "model": {
            "backbone": "test_resnet",
            "weights": "random",
            "image_size": 32,
            "crops": {"choice": [0, 2]},
        },
        "training": {"epochs": 8, "batch_size": 8, "learning_rate": 3e-3, "precision": "float32"},
        "calibration": {"temperature_scaling": True},
    }
    result = search(space, dataset, tmp_path / "run")
    assert [len(trial.curve) for trial in result.trials] == [8, 8]
    chosen = export(result.path, tmp_path / "both.yaml", top=2)
    finals = rerun(tmp_path / "both.yaml", tmp_path / "final", seeds=1)
    for final, trial in zip(finals, chosen, strict=True):
        assert final.metrics["validation"] == pytest.approx(trial.metrics, abs=0.02)
    assert len((tmp_path / "final/summary.csv").read_text().splitlines()) == 3
    predicted = [row["predicted"] for row in predict(finals[0].path, dataset.path)]
    assert np.mean(predicted == np.array(dataset.classes)[dataset.labels]) > 0.7


def test_a_search_works_in_a_program_that_imported_ray_first(space, bags, tmp_path):
    program = f"import ray; from histotune.search import search; search({space}, {str(bags.path)!r}, 'run', trials=1)"
    shell = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=shell, check=True, timeout=600)
    assert Run(tmp_path / "run").trials()[0].state == "complete"


def test_a_label_that_looks_like_a_formula_stays_text(tmp_path):
    write_csv(tmp_path / "table.csv", [{"=header": "=1+1", "number": -1.5}])
    assert (tmp_path / "table.csv").read_text().split() == ["'=header,number", "'=1+1,-1.5"]


def test_a_search_chooses_among_datasets_and_the_rerun_uses_its_choice(space, bags, make_bags, tmp_path):
    telling = variant(make_bags(signal=4), tmp_path / "telling", lambda bag: bag[:, :5].copy())
    blank = variant(bags, tmp_path / "blank", lambda bag: bag[:, 2:].copy())
    space["training"] |= {"learning_rate": 0.03}
    result = search(space, [blank, telling], tmp_path / "run")
    assert [trial.config["dataset"] for trial in result.trials] == ["blank", "telling"]
    assert result.best.params == {"dataset": "telling"}
    export(result.path, tmp_path / "best.yaml")
    (final,) = rerun(tmp_path / "best.yaml", tmp_path / "final", seeds=1, local=True, cpus=1)
    assert final.metrics["validation"] == pytest.approx(result.best.metrics)
    assert len(predict(final.path, telling.path)) == len(telling)
    with pytest.raises(InputError, match="the dataset telling has another fingerprint"):
        search(space, [blank, variant(bags, tmp_path / "new/telling", np.copy)], tmp_path / "run")
