"""One dataset through a whole study: several targets, corrections, new patients, and a model to deploy."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import histotune, search_locally
from study import Study

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features
from histotune.data_io.update import update
from histotune.search import evaluate, export, predict, report, rerun, status
from histotune.search.planning.splits import searchable_items

SPACE = {
    "trials": 2,
    "evaluation": {"splits": 2, "test": 0.3},
    "model": {"name": "mean_pooling"},
    "training": {"epochs": 2, "learning_rate": {"log_uniform": [1e-2, 1e-1]}},
}
QUICKLY = {"seeds": 1, "local": True, "cpus": 1}


def patients_by_part(final):
    rows = pd.read_csv(final.path / "predictions.csv")
    return set(rows.patient[rows.part == "test"]), set(pd.read_feather(final.path / "seen.arrow").patient)


@pytest.fixture
def study(tmp_path):
    """Searched and exported, and then corrected and enlarged."""
    (study := Study(tmp_path, 70)).ingest()
    study.run = search_locally(SPACE, study.data, tmp_path / "runs/msi", target="msi")
    study.choosers = set(pd.read_feather(study.run.path / "splits.arrow").patient[searchable_items(study.run.folds)])
    export(study.run.path, tmp_path / "best.yaml")
    study.table.loc[study.table.patient == "P0001", "msi"] = "MSI"
    study.enrol(40)
    update(study.data, labels=study.table, add=study.features, label_column="grade")
    return study


def test_an_earlier_run_resumes_reports_and_reruns_on_its_own_version(study, tmp_path):
    resumed = search_locally(SPACE, study.data, study.run.path, trials=3)
    assert (len(resumed.trials()), resumed.description.fingerprint) == (3, study.run.description.fingerprint)
    with pytest.raises(InputError, match="its target is msi, not grade"):
        search_locally(SPACE, study.data, study.run.path, target="grade")
    (final,) = rerun(tmp_path / "best.yaml", tmp_path / "final", **QUICKLY)
    assert final.metrics["validation"] == pytest.approx(final.metrics["trial_validation"])
    assert (final.metrics["dataset_version"], final.metrics["target"]) == (1, "msi")
    assert "keeps to version 1" in " ".join(final.notes)
    notes = []
    page = report(study.run.path, final=final.path, on_note=notes.append).read_text("utf-8")
    assert ("has been scored 1 time for" in page, notes) == (True, [])

    (later,) = rerun(tmp_path / "best.yaml", tmp_path / "later", data=study.data, **QUICKLY)
    (tested, trained), (tested_before, _) = patients_by_part(later), patients_by_part(final)
    assert tested > tested_before
    assert (tested & study.choosers, len(tested | trained)) == (set(), 110)
    for one in (final, later):
        assert "has been scored 2 times" in report(study.run.path, final=one.path).read_text("utf-8")
    for file in [
        *(later.path / "model").iterdir(),
        *(tmp_path / "runs").glob("mlflow*/**/*.*"),
        tmp_path / "runs/mlflow.db",
    ]:
        assert not re.search(rb"confidential|Clinic [A-D]|P00\d\d", file.read_bytes())


def test_an_export_knows_its_choosers_in_a_dataset_that_has_no_record_of_them(study, tmp_path):
    shutil.rmtree(study.data)
    shutil.rmtree(study.run.path)
    other_ids = study.table.assign(patient="MRN-" + study.table.patient)
    ingest_features(study.features, tmp_path / "anew", labels=other_ids)
    (final,) = rerun(tmp_path / "best.yaml", tmp_path / "final", data=tmp_path / "anew", **QUICKLY)
    tested = {patient.removeprefix("MRN-") for patient in patients_by_part(final)[0]}
    assert len(tested) > 10
    assert not tested & study.choosers


def test_a_model_for_deployment_has_all_patients_and_no_test_score(study, tmp_path):
    (final,) = rerun(tmp_path / "best.yaml", tmp_path / "final", **QUICKLY)
    again, deployed = rerun(tmp_path / "best.yaml", tmp_path / "final", deploy=True, **QUICKLY)
    assert again.metrics == json.loads(json.dumps(final.metrics))
    assert len(set(pd.read_feather(deployed.path / "seen.arrow").patient)) == 70
    assert not {"test", "validation"} & deployed.metrics.keys()
    assert "no test score of its own" in deployed.notes[0]
    assert json.loads((deployed.path / "model/model.json").read_text())["for_deployment"]
    assert "has been scored 1 time for" in report(study.run.path, final=deployed.path).read_text("utf-8")
    assert len(predict(deployed.path, study.data)) == len(study.table)
    external = ingest_features(
        study.features, tmp_path / "external", labels=study.table[study.table.patient >= "P0070"], label_column="grade"
    )
    result = evaluate(deployed.path, external)
    assert (result["target"], result["patients"]) == ("msi", 40)


def test_the_commands_say_what_is_stored_and_what_changed(tmp_path):
    study = Study(tmp_path, 30)
    ingest = ["ingest", "features", study.features, "--labels", study.save_table(), "--out", study.data]
    printed = histotune(*ingest).stdout
    assert re.search(r"msi +MSI +8 +6 +4 \(4 to 6\)", printed)
    assert re.search(r"\(missing\) +7 +5", printed)
    assert histotune(*ingest).stdout == printed
    assert "2 times" in histotune(*ingest, "--label-column=msi", "--label-column=grade", expect=2).stderr
    study.table.loc[2, "msi"] = "MSI"
    printed = histotune("update", study.data, "--labels", study.save_table(), "--remove", "P0000").stdout
    assert "s0001-0: msi was MSS and is now MSI" in printed
    assert "Removed 2 slides: s0000-0, s0000-1." in printed
    assert json.loads(histotune("inspect", f"{study.data}@1", "--json").stdout)["items"] == 40

    for file in study.features.iterdir():
        file.write_bytes(b"")
    error = histotune(*ingest[:-1], tmp_path / "other", expect=2).stderr.splitlines()
    listed = Path(error[-1].removeprefix("All are listed in "))
    assert (len(error), len(listed.read_text().splitlines())) == (23, 40)
    listed.unlink()


def test_one_ingest_of_the_stomach_cohort_serves_three_targets(real_data, tmp_path):
    folder = real_data / "tcga/stomach"
    dataset = ingest_features(folder / "features", tmp_path / "stomach", labels=folder / "clinical.csv")
    clinical = pd.read_csv(folder / "clinical.csv")
    space = SPACE | {"trials": 1, "evaluation": {"splits": 2}}
    for target in ("msi", "lauren", "grade"):
        run = search_locally(space, dataset, tmp_path / "runs" / target, target=target)
        assert set(pd.read_feather(run.path / "splits.arrow").patient) == set(
            clinical.patient[clinical[target].notna()]
        )
        assert set(run.description.classes) == set(clinical[target].dropna())
        assert status(run.path).best.state == "complete"
