"""Files that the first release wrote open, resume, rerun and predict as they did there."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from histotune.data_io.dataset import Dataset
from histotune.search import export, predict, report, rerun, search, status
from histotune.spaces import load_space

STORED = Path(__file__).with_name("format-1")
EXPECTED = json.loads((STORED / "expected.json").read_text())
ITEMS = {"bags": 132, "unknown-patients": 40, "provided-folds": 58, "images": 40}
# Other CPUs and other versions of torch round differently, and training amplifies that.
ROUNDING = {"bags": 1e-4, "unknown-patients": 1e-4, "provided-folds": 1e-4, "images": 0.02}

pytestmark = pytest.mark.parametrize("name", EXPECTED)


@pytest.fixture(scope="module", autouse=True)
def in_a_copy(tmp_path_factory):
    with chdir(shutil.copytree(STORED, tmp_path_factory.mktemp("formats") / "study")):
        yield


def stored_metrics(name):
    return json.loads((STORED / "final" / name / "metrics.json").read_text())


def assert_holds(now, before, rounding=0.0):
    """A later release may add keys, and must keep the values."""
    assert {key: now[key] for key in before} == pytest.approx(before, abs=rounding)


def test_a_dataset_opens_whole(name):
    dataset = Dataset(f"data/{name}")
    dataset.verify()
    assert (len(dataset), dataset.fingerprint) == (ITEMS[name], stored_metrics(name)["fingerprint"])
    assert name == "images" or dataset.coordinates(0).xy.tolist() == [[0, 0], [0, 256], [256, 0], [256, 256]]


def test_a_finished_run_keeps_its_findings_and_gives_its_report_and_export(name):
    before, now = EXPECTED[name]["status"], status(f"runs/{name}").as_json()
    assert (now["trials"], now["best"]) == (before["trials"], before["best"])
    assert_holds(now["estimate"], before["estimate"])
    page = report(f"runs/{name}", final=f"final/{name}", data=f"data/{name}").read_text("utf-8")
    assert f"t-SNE of the features of trial {before['best']['number']}" in page
    assert [trial.config for trial in export(f"runs/{name}", f"{name}-again.yaml")] == [before["best"]["config"]]


def test_an_unfinished_run_ends_as_it_would_have(name):
    run, before = f"runs/{name}-unfinished", EXPECTED[name]["status"]
    assert status(run).unfinished == 1
    resumed = search(EXPECTED[name]["space"], f"data/{name}", run, local=True, cpus=1)
    for trial, expected in zip(resumed.trials, before["trials"], strict=True):
        assert (trial.config, trial.state, trial.splits) == (expected["config"], expected["state"], expected["splits"])
        assert_holds(trial.metrics, expected["metrics"], ROUNDING[name])
    export(run, f"{name}-resumed.yaml")
    assert load_space(f"{name}-resumed.yaml").settings.origin.format_version == 1


def test_an_export_reruns_on_the_same_splits(name):
    (final,) = rerun(f"{name}.yaml", f"again/{name}", data=f"data/{name}", seeds=1, local=True, cpus=1)
    before = stored_metrics(name)
    assert_holds(final.metrics["validation"], before["validation"], ROUNDING[name])
    # TPE and racing chose that config, on labels that other folds test.
    part = "optimistic" if name == "provided-folds" else "test"
    assert final.metrics.get(f"{part}_patients") == before.get("test_patients")
    assert final.metrics.get(part, {}).get("auc") == pytest.approx(before.get("test", {}).get("auc"), abs=0.02)


def test_a_model_predicts_as_it_did_also_through_mlflow(name):
    import mlflow.pyfunc

    through_mlflow = mlflow.pyfunc.load_model(f"final/{name}/model").predict(f"data/{name}").to_dict("records")
    for rows in (predict(f"final/{name}", f"data/{name}"), through_mlflow):
        for row, expected in zip(rows[:8], EXPECTED[name]["predictions"], strict=True):
            assert_holds(row, expected, 1e-4)
