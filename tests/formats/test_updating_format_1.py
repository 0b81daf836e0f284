"""A dataset of the first release takes updates, and its runs keep their test patients."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from histotune.data_io.dataset import Dataset
from histotune.data_io.errors import InputError
from histotune.data_io.update import update
from histotune.search import rerun, search
from histotune.search.planning.plan import make_plan
from histotune.spaces import load_space

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def sealed(tmp_path, monkeypatch):
    """The old run's test patients, after a correction of one of its other patients."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "study"))
    items, old = pd.read_feather("runs/bags/splits.arrow"), Dataset("data/bags")
    patient, label = items.dropna().iloc[0][["patient", "label"]]
    (other,) = set(old.classes) - {label}
    revision = update("data/bags", labels=pd.DataFrame({"patient": [patient], old.target_name: [other]}))
    assert {(change.before, change.after) for change in revision.changes} == {(label, other)}
    revision.dataset.verify()
    assert Dataset("data/bags", 1).fingerprint == old.fingerprint != revision.dataset.fingerprint
    return set(items.patient[items.split_0 == "test"])


def test_a_new_search_seals_whom_the_old_ones_did(sealed):
    plan = make_plan(load_space({}), "data/bags")
    assert set(plan.dataset.patients[plan.test_items]) == sealed != set()


def test_its_run_resumes_and_its_export_reruns_on_either_version(sealed):
    expected = json.loads((STORED / "expected.json").read_text())["bags"]
    resumed = search(expected["space"], "data/bags", "runs/bags-unfinished", local=True, cpus=1)
    assert resumed.best.metrics["accuracy"] == pytest.approx(expected["status"]["best"]["metrics"]["accuracy"])
    for version in (1, 2):
        (final,) = rerun("bags.yaml", f"again-{version}", data=f"data/bags@{version}", seeds=1, local=True, cpus=1)
        rows = pd.read_csv(final.path / "predictions.csv")
        assert (set(rows.patient[rows.part == "test"]), final.metrics["dataset_version"]) == (sealed, version)


@pytest.mark.parametrize("test", ["none", 0.1, 0.3])
def test_a_search_beside_an_old_run_cannot_break_its_seal(sealed, test):
    with pytest.raises(InputError, match="an earlier search"):
        search({"evaluation": {"test": test}}, "data/bags", "runs/new", local=True)
