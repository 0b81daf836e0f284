"""One cohort through every command."""

import csv
import json
import shutil
import socket
import urllib.request
from types import SimpleNamespace

import numpy as np
import pytest
from commands import assert_mlflow_mirrors, histotune, mlflow_runs

from histotune.data_io.dataset import Dataset
from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features
from histotune.data_io.synthetic import write_synthetic_features
from histotune.data_io.writer import Item, write_dataset
from histotune.search import evaluate, export, predict, rerun, status, ui
from histotune.search.inference.model import FrozenModel

QUICK = ["--set", "training.epochs=3", "--set", "evaluation.splits=8", "--set", "evaluation.test=0.25"]


@pytest.fixture(scope="module")
def journey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("journey")
    files = write_synthetic_features(folder / "files")
    histotune(
        "ingest",
        "features",
        files.source,
        "--labels",
        files.labels,
        "--encoder",
        "uni",
        "--out",
        "data",
        cwd=folder,
    )
    search = ["search", "mil-quick", "--data", "data", "--out", "runs/run", "--trials", 8, *QUICK]
    planned = histotune(*search, "--dry-run", cwd=folder).stdout
    assert not (folder / "runs").exists()
    searched = histotune(*search, cwd=folder)
    assert_mlflow_mirrors(status(folder / "runs/run"))
    histotune("export", "runs/run", "--out", "best.yaml", cwd=folder)
    histotune("rerun", "best.yaml", "--out", "final", "--seeds", 2, cwd=folder)
    metrics = json.loads((folder / "final/metrics.json").read_text())
    return SimpleNamespace(
        folder=folder,
        files=files,
        planned=planned,
        searched=searched,
        metrics=metrics,
        final=folder / "final",
    )


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_commands_print_a_plan_progress_and_the_next_step_but_no_library_chatter(journey):
    assert "8 trials" in journey.planned
    assert "Time on this machine" in journey.planned
    assert {line[0] for line in journey.searched.stderr.splitlines()} == {"["}
    assert "[8/8 trials]" in journey.searched.stderr
    assert journey.searched.stdout.startswith("run on data, target label: 8 trials")
    assert "Next: histotune export runs/run" in journey.searched.stdout


def test_json_output_holds_the_documented_keys(journey):
    described = json.loads(histotune("inspect", journey.folder / "data", "--json", "--verify").stdout)
    assert (described["kind"], described["patients"], described["feature_dim"]) == ("bags", 60, 32)
    result = json.loads(histotune("status", journey.folder / "runs/run", "--json").stdout)
    assert result["best"] in result["trials"]
    assert {"number", "state", "params", "metrics"} <= set(result["best"])
    assert result["estimate"]["low"] < result["estimate"]["value"] <= result["estimate"]["high"]


def test_a_rerun_repeats_the_trial_and_scores_only_sealed_patients(journey):
    best = status(journey.folder / "runs/run").best
    assert journey.metrics["validation"] == pytest.approx(best.metrics, abs=1e-6)
    assert journey.metrics["by_seed"][0]["validation"] != journey.metrics["by_seed"][1]["validation"]
    rows = rows_of(journey.final / "predictions-patients.csv")
    test, validation = ([row for row in rows if row["part"] == part] for part in ("test", "validation"))
    assert not {row["patient"] for row in test} & {row["patient"] for row in validation}
    assert journey.metrics["test"]["accuracy"] == pytest.approx(
        np.mean([row["label"] == row["predicted"] for row in test])
    )


def test_predictions_from_files_and_through_mlflow_equal_the_reruns(journey, request):
    import mlflow

    histotune("predict", journey.final, journey.files.source, "--out", journey.folder / "new.csv")
    dataset = Dataset(journey.folder / "data")
    column = f"p_{dataset.classes[1]}"
    predicted = {row["id"]: float(row[column]) for row in rows_of(journey.folder / "new.csv")}
    test = [row for row in rows_of(journey.final / "predictions.csv") if row["part"] == "test"]
    assert [predicted[row["id"]] for row in test] == pytest.approx([float(row[column]) for row in test], abs=1e-3)

    client, parents, _ = mlflow_runs(journey.folder / "runs")
    (logged,) = [run for run in parents if run.info.run_name == "final"]
    # It also sets MLFLOW_TRACKING_URI, which later tests would follow.
    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))
    mlflow.set_tracking_uri(client.tracking_uri)
    model = mlflow.pyfunc.load_model(f"runs:/{logged.info.run_id}/model")
    through_mlflow = model.predict([dataset.array(0), dataset.array(1)])[column]
    assert list(through_mlflow) == pytest.approx([predicted[name] for name in dataset.ids[:2]], abs=1e-3)
    assert {path.suffix for path in (journey.final / "model").iterdir()} == {
        "",
        ".json",
        ".txt",
        ".safetensors",
    }


def test_no_slide_or_patient_id_reaches_mlflow(journey):
    dataset, runs = Dataset(journey.folder / "data"), journey.folder / "runs"
    stored = b"".join(path.read_bytes() for path in [runs / "mlflow.db", *runs.glob("mlflow-artifacts/**/*.*")])
    assert b"learning_rate" in stored
    assert [name for name in [*dataset.ids, *dataset.patients] if name.encode() in stored] == []


def external(folder, classes=None, encoder=None, **cohort):
    files = write_synthetic_features(folder / "files", seed=1, **cohort)
    return ingest_features(files.source, folder / "data", labels=files.labels, classes=classes, encoder=encoder)


def test_an_external_cohort_is_scored_with_classes_matched_by_name(journey, tmp_path):
    same_order = external(tmp_path / "a")
    scores = evaluate(journey.final, same_order)["metrics"]
    assert scores["auc"] > 0.7
    reversed_order = external(tmp_path / "b", classes=same_order.classes[::-1])
    assert json.loads(histotune("evaluate", journey.final, "--data", reversed_order.path, "--json").stdout)[
        "metrics"
    ] == pytest.approx(scores)


@pytest.mark.parametrize(
    ("cohort", "message"),
    [({"feature_dim": 16}, "feature_dim 32"), ({"encoder": "virchow"}, "encoder 'uni'")],
)
def test_features_of_another_width_or_encoder_are_refused(journey, tmp_path, cohort, message):
    with pytest.raises(InputError, match=message):
        predict(journey.final, external(tmp_path, **cohort).path, tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_items_that_the_model_trained_on_are_refused(journey, tmp_path):
    with pytest.raises(InputError, match="same content"):
        evaluate(journey.final, journey.folder / "data", ids_collide=True)
    other = write_synthetic_features(tmp_path / "files", seed=1)
    for ours, theirs in zip(sorted(journey.files.source.iterdir()), sorted(other.source.iterdir()), strict=True):
        theirs.rename(other.source / ours.name)
    colliding = ingest_features(other.source, tmp_path / "data", labels=journey.files.labels)
    with pytest.raises(InputError, match="--ids-collide"):
        evaluate(journey.final, colliding)
    assert evaluate(journey.final, colliding, ids_collide=True)["items"] == len(colliding)


def test_a_rerun_refuses_replaced_data_other_splits_and_a_used_folder(journey, tmp_path):
    best = journey.folder / "best.yaml"
    (tmp_path / "replaced.yaml").write_text(best.read_text().replace("fingerprint: ", "fingerprint: x"))
    with pytest.raises(InputError, match=r"no version of .* --data"):
        rerun(tmp_path / "replaced.yaml", tmp_path / "final")
    (tmp_path / "edited.yaml").write_text(best.read_text().replace("seed: 0", "seed: 1"))
    with pytest.raises(InputError, match="splits"):
        rerun(tmp_path / "edited.yaml", tmp_path / "final")
    with pytest.raises(InputError, match="exists"):
        rerun(best, journey.final)
    assert not (tmp_path / "final").exists()


def test_a_users_own_file_is_never_overwritten(journey, tmp_path):
    labels = shutil.copy(journey.files.labels, tmp_path)
    with pytest.raises(InputError, match="exists"):
        export(journey.folder / "runs/run", labels)
    with pytest.raises(InputError, match="exists"):
        predict(journey.final, journey.files.source, labels)


def test_the_ui_serves_the_runs_and_stops(journey):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ui(journey.folder / "runs/run", port) as address:
        experiments = json.load(direct.open(f"{address}/api/2.0/mlflow/experiments/search?max_results=9"))[
            "experiments"
        ]
    assert any(experiment["name"].startswith("data (") for experiment in experiments)
    with pytest.raises(OSError, match="refused"):
        direct.open(address)


def test_bad_input_exits_2_with_a_message_and_leaves_nothing(journey, tmp_path):
    shutil.copytree(journey.files.source, tmp_path / "nan")
    spoilt = next((tmp_path / "nan").iterdir())
    np.save(spoilt, np.full((3, 32), np.nan))
    (tmp_path / "strangers.csv").write_text("slide_id,label\nx,a\ny,b\n")
    search = ["search", "mil-quick", "--data", journey.folder / "data", "--set"]
    for arguments, expected in [
        ([*search, "training.epocs=3"], "Did you mean 'epochs'"),
        ([*search, "augmentation={name: intra_mixup, beta: 1.5}"], "augmentation.beta: 1.5"),
        (["ingest", "features", "nan", "--labels", journey.files.labels], spoilt.stem),
        (["ingest", "features", journey.files.source, "--labels", "strangers.csv"], "strangers.csv"),
    ]:
        assert expected in histotune(*arguments, "--out", "out/here", expect=2, cwd=tmp_path).stderr
        assert {path.name for path in tmp_path.iterdir()} == {"nan", "strangers.csv"}


@pytest.mark.parametrize(
    ("trained", "message"), [({"mpp": 0.5}, "mpp 0.5"), ({"bag_per_patient": True}, "each patient")]
)
def test_another_resolution_and_slides_that_should_be_joined_are_refused(journey, tmp_path, trained, message):
    model = FrozenModel.load(journey.final)
    model.card.inputs.update(trained)
    items = [Item(name, "patient", None, np.full((3, 32), 0.5, np.float32)) for name in "ab"]
    with pytest.raises(InputError, match=message):
        model.logits(write_dataset(tmp_path / "data", "bags", items, provenance={"mpp": 0.25}))


def test_a_large_dataset_is_predicted_in_parts_with_the_same_result(journey, monkeypatch):
    model, dataset, steps = FrozenModel.load(journey.final), Dataset(journey.folder / "data"), []
    whole = model.logits(dataset)
    monkeypatch.setattr("histotune.search.inference.model._VALUES_AT_ONCE", dataset.shapes.prod(axis=1).sum() // 3)
    np.testing.assert_allclose(model.logits(dataset, lambda done, total: steps.append(done)), whole, atol=1e-4)
    assert len(steps) >= 3 * len(model.members)
