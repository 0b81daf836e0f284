"""A rare class, several slides a patient and a few hospitals: what default settings once got wrong on such cohorts."""

import json

import numpy as np
import pytest
from commands import search_locally
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features
from histotune.data_io.writer import Item, write_dataset
from histotune.search import evaluate, export, predict, rerun, status
from histotune.search.planning.plan import make_plan
from histotune.search.record.read import Run
from histotune.search.stats.intervals import scores_with_intervals
from histotune.search.stats.predictions import Predictions
from histotune.spaces import load_space

CLASSES = ("MSIH", "nonMSIH")
ONE_CONFIG = {
    "trials": 1,
    "evaluation": {"splits": 5},
    "model": {"name": "mean_pooling"},
    "training": {"epochs": 3, "learning_rate": 0.02, "precision": "float32"},
}


def cohort(path, is_msi, slides=1, signal=1.5, sites=None, seed=0):
    """Each slide shows its patient's class through noise of its own."""
    random = np.random.default_rng(seed)
    items = [
        Item(
            f"{seed}-{patient:04}-{slide}",
            f"patient-{seed}-{patient:04}",
            CLASSES[not msi],
            (random.normal(size=(1, 4)) + np.array([signal * (msi - 0.5), 0, 0, 0])).astype(np.float32),
            site=None if sites is None else sites[patient],
        )
        for patient, msi in enumerate(is_msi)
        for slide in range(slides)
    ]
    return write_dataset(path, "bags", items)


def rare(patients, share=0.15):
    return np.arange(patients) < round(share * patients)


def final_model(folder, space, dataset):
    run = search_locally(space, dataset, folder / "run")
    export(run.path, folder / "best.yaml")
    return run, rerun(folder / "best.yaml", folder / "final", seeds=1, local=True, cpus=1)[0]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("msi")
    run, final = final_model(folder, ONE_CONFIG, cohort(folder / "data", rare(95), slides=3, signal=0.8))
    external = cohort(folder / "external", rare(400), slides=3, signal=0.8, seed=1)
    risk = np.array([row["p_MSIH"] for row in predict(final.path, external.path)]).reshape(-1, 3).mean(axis=1)
    return status(run.path), evaluate(final.path, external), risk


def test_sensitivity_is_of_the_rare_class_whichever_name_sorts_second(study):
    result, external, risk = study
    assert external["metrics"]["sensitivity"] == pytest.approx(recall_score(rare(400), risk > 0.5))
    assert external["metrics"]["sensitivity"] < 0.7 < external["metrics"]["specificity"]
    assert result.as_json()["positive"] == external["positive"] == "MSIH"
    assert "Calling patients MSIH" in " ".join(result.verdict)


def test_ppv_is_given_and_weighted_precision_says_that_it_is(study):
    result, external, risk = study
    assert external["metrics"].get("ppv") == pytest.approx(precision_score(rare(400), risk > 0.5))
    assert external["metrics"]["precision"] == pytest.approx(precision_score(rare(400), risk > 0.5, average="weighted"))
    assert "precision" in external["class_weighted"]
    assert result.terms.title("precision") == "weighted precision"


def test_patients_are_scored_and_the_output_says_so(study):
    result, external, risk = study
    assert external["metrics"]["auc"] == pytest.approx(roc_auc_score(rare(400), risk))
    assert result.as_json()["level"] == external["level"] == "patient"


@pytest.mark.parametrize(
    ("column", "slide_name", "hint"),
    [
        ("MRN", "s{number}", "--patient-column MRN"),
        ("pid", "s{number}", "--patient-column pid"),
        ("submitter_id", "s{number}", "--patient-column submitter_id"),
        (None, "case{patient}_block{number}", "--patient-pattern '^\\D*\\d+'"),
        ("patient", "patient_{patient}_node_{number}", "--patient-pattern '^\\D*\\d+'"),
    ],
)
def test_a_search_is_refused_until_patients_are_known(tmp_path, column, slide_name, hint):
    (tmp_path / "features").mkdir()
    rows = [f"slide_id,label,{column or 'stain'}"]
    for number in range(36):
        name = slide_name.format(patient=number // 3, number=number)
        np.save(tmp_path / f"features/{name}.npy", np.full((2, 4), number, np.float32))
        cell = {None: "HE", "patient": f"{name}.tif"}.get(column, 7000 + number // 3)
        rows.append(f"{name},{'ab'[number // 3 % 2]},{cell}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    files = {"source": tmp_path / "features", "labels": tmp_path / "labels.csv"}
    with pytest.raises(InputError) as refusal:
        search_locally(ONE_CONFIG, ingest_features(out=tmp_path / "data", **files), tmp_path / "run")
    assert hint in str(refusal.value)
    assert not (tmp_path / "run").exists()
    option, value = hint.split()
    mended = ingest_features(out=tmp_path / "again", **files, **{option[2:].replace("-", "_"): value.strip("'")})
    assert len(set(mended.patients)) == 12


def test_class_weights_do_not_inflate_the_final_models_risks(tmp_path):
    space = ONE_CONFIG | {"training": ONE_CONFIG["training"] | {"class_weighting": "balanced"}}
    _, final = final_model(tmp_path, space, cohort(tmp_path / "data", rare(190)))
    rows = predict(final.path, cohort(tmp_path / "external", rare(1000), seed=1).path)
    assert np.mean([row["p_MSIH"] for row in rows]) == pytest.approx(0.15, abs=0.03)


def test_the_verdicts_ece_is_that_of_the_model_that_ships(tmp_path):
    timid = ONE_CONFIG | {"training": ONE_CONFIG["training"] | {"weight_decay": 2}}
    run, final = final_model(tmp_path, timid, cohort(tmp_path / "data", rare(290, 0.5), signal=3))
    shipped = evaluate(final.path, cohort(tmp_path / "external", rare(1000, 0.5), signal=3, seed=1))["metrics"]["ece"]
    result = status(run.path)
    assert result.best.metrics["ece"] == pytest.approx(shipped, abs=0.04)
    assert f"ECE is {result.best.metrics['ece']:.3f}" in " ".join(result.verdict)


def test_with_five_splits_the_estimate_rests_on_every_patient(tmp_path):
    space = ONE_CONFIG | {"trials": 6, "training": {"epochs": 1, "learning_rate": {"log_uniform": [1e-5, 1e-1]}}}
    run = search_locally(space, cohort(tmp_path / "data", rare(90, 0.5)), tmp_path / "run")
    assert run.findings().estimate.patients == 90
    assert {len(set(run.cases(trial.number).patients)) for trial in run.trials()} == {90}


@pytest.mark.parametrize("unknown_sites", [0, 20])
def test_a_rare_class_that_differs_by_hospital_is_flagged(tmp_path, unknown_sites):
    is_msi = np.concatenate([rare(50, share) for share in (0.02, 0.4, 0.02, 0.4)])
    sites = [None if patient % 10 < unknown_sites / 20 else f"site {patient // 50}" for patient in range(200)]
    run = search_locally(ONE_CONFIG, cohort(tmp_path / "data", is_msi, sites=sites), tmp_path / "run")
    check = run.findings().sites
    assert check and 0.7 < check.site_auc < 0.85
    assert status(run.path).verdict[0].startswith("With whole hospitals held out")
    assert f"{check.metrics['auc']:.3f}" in status(run.path).verdict[0]


def test_with_hospitals_held_out_the_interval_covers_a_new_hospital(tmp_path):
    is_msi, site_of = np.arange(360) % 2 == 0, np.arange(360) // 60
    dataset = cohort(tmp_path / "data", is_msi, sites=[f"site {site}" for site in site_of])
    evaluation = {"scheme": "k_fold", "splits": 6, "group_by": "site", "test": "none"}
    plan, random = make_plan(load_space({"evaluation": evaluation}), dataset), np.random.default_rng(0)
    covered = []
    for _ in range(50):
        # How often the model is right differs from hospital to hospital, around 0.7.
        is_right = random.random(360) < random.uniform(0.45, 0.95, 6)[site_of]
        logits = np.eye(2, dtype=np.float32)[np.where(is_right, dataset.labels, 1 - dataset.labels)]
        parts = ((number, fold.validation, logits[fold.validation]) for number, fold in enumerate(plan.folds))
        low, high = scores_with_intervals(plan.scoring.cases(Predictions.gather(parts)), ["accuracy"])[1]["accuracy"]
        covered.append(low <= 0.7 <= high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("objective", ["auc", "balanced_accuracy"])
def test_a_folds_test_labels_have_no_say_in_how_it_is_tested(space, make_bags, tmp_path, objective):
    def parts(patient):
        return tuple(["test", "validation", "train", "train"][(patient // 12 - fold) % 4] for fold in range(4))

    def fewer_positives(patient, label):
        return 0 if 14 <= patient < 24 else label

    tried, tested, space = [], [], space | {"evaluation": {}, "trials": 13, "objective": objective, "positive": "B"}
    for name, relabel in {"true": None, "changed": fewer_positives}.items():
        run, final = final_model(tmp_path / name, space, make_bags(48, parts=parts, relabel=relabel))
        tried.append([(trial.config, trial.splits) for trial in run.trials()])
        rows = [line.split(",") for line in (final.path / "predictions.csv").read_text().splitlines()]
        tested.append([row[5:] for row in rows if row[2:4] == ["test", "1"]])
    assert tried[0] == tried[1]
    assert tested[0] == tested[1] and len(tested[0]) == 12


def test_a_model_that_ranks_a_rare_class_has_not_collapsed_for_keeping_its_risks_low(study):
    result, _, _ = study
    assert Run(result.path).cases(0).predicts_one_class and result.best.metrics["auc"] > 0.6
    assert result.best.flags == []


def test_evaluate_counts_patients_of_training_hospitals_and_of_unknown_ones(tmp_path):
    _, final = final_model(tmp_path, ONE_CONFIG, cohort(tmp_path / "data", rare(20, 0.5), sites=["North"] * 20))
    external = cohort(tmp_path / "new", rare(12, 0.5), slides=2, sites=["north", "South", None] * 4, seed=1)
    result = evaluate(final.path, external)
    assert (result["patients_from_training_sites"], result["patients_of_unknown_site"]) == (4, 4)


def test_126_patients_with_a_rare_class_are_too_few_to_seal_any(tmp_path):
    run, final = final_model(tmp_path, ONE_CONFIG, cohort(tmp_path / "data", rare(126, 0.2)))
    assert run.findings().estimate.patients == 126
    assert "test" not in json.loads((final.path / "metrics.json").read_text())


def test_where_each_slide_is_declared_a_patient_the_text_says_slides(tmp_path):
    random = np.random.default_rng(0)
    items = [Item(f"s{k}", f"s{k}", "ab"[k % 2], random.normal(size=(2, 4)).astype(np.float32)) for k in range(20)]
    dataset = write_dataset(tmp_path / "data", "bags", items)
    result = status(search_locally(ONE_CONFIG, dataset, tmp_path / "run", ["evaluation.group_by=item"]).path)
    assert "It rests on 20 slides" in " ".join(result.verdict)
    assert "patient" not in " ".join(result.verdict)
    assert result.as_json()["level"] == "slide"
