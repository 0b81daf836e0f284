"""Stomach MSI under default settings: four hospitals develop the model, and two others test it.

Each printed score is checked against scikit-learn on the predictions that the commands wrote.
"""

import re
from contextlib import chdir
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from histotune.cli.main import app

HOSPITALS = {"development": ["BR", "VQ", "HU", "CD"], "external": ["CG", "D7"]}
NUMBER = r"([-+]?\d+\.\d+)"


@pytest.fixture(scope="module")
def study(real_data, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("msi"), real_data / "tcga/stomach"
    clinical = pd.read_csv(source / "clinical.csv")

    def run(command, *arguments):
        with chdir(folder):
            result = CliRunner().invoke(app, [*command.split(), *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    for name, sites in HOSPITALS.items():
        clinical[clinical.patient.str[5:7].isin(sites)].to_csv(folder / f"{name}.csv", index=False)
        run(f"ingest features --labels {name}.csv --label-column msi --out {name}", source / "features")
    short = "--trials 2 --set training.epochs=2 --set evaluation.splits=7"
    printed = {"search": run(f"search mil-quick --data development --out runs/msi --local --cpus 1 {short}")}
    run("export runs/msi --out best.yaml")
    printed["rerun"] = run("rerun best.yaml --out final --seeds 1 --local --cpus 1")
    printed["evaluate"] = run("evaluate final --data external")
    run("predict final external --out external-risks.csv")
    return SimpleNamespace(
        **printed,
        validation=pd.read_csv(folder / "final/predictions-patients.csv"),
        external=pd.read_csv(folder / "external-risks-patients.csv").merge(
            clinical[["patient", "msi"]].dropna().rename(columns={"msi": "label"})
        ),
    )


def by_scikit_learn(rows):
    """Keyed by the printed titles."""
    truth, called, risk = rows.label == "MSIH", rows.predicted == "MSIH", rows.p_MSIH.to_numpy()
    weighted = metrics.precision_recall_fscore_support(truth, called, average="weighted", zero_division=0)
    confidence = np.maximum(risk, 1 - risk)
    gaps = ((truth == (risk > 0.5)) - confidence).groupby(np.ceil(confidence * 15)).sum()
    return {
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced accuracy": metrics.balanced_accuracy_score(truth, called),
        **dict(zip(["weighted precision", "weighted recall", "weighted F1"], weighted, strict=False)),
        "AUC": metrics.roc_auc_score(truth, risk),
        "AUPRC for MSIH": metrics.average_precision_score(truth, risk),
        "ECE": gaps.abs().sum() / len(rows),
        "NLL": metrics.log_loss(truth, risk),
        "Brier score": metrics.brier_score_loss(truth, risk),
        "sensitivity for MSIH": metrics.recall_score(truth, called),
        "specificity for MSIH": metrics.recall_score(~truth, ~called),
        "PPV for MSIH": metrics.precision_score(truth, called, zero_division=np.nan),
        "NPV for MSIH": metrics.precision_score(~truth, ~called, zero_division=np.nan),
        "calibration slope for MSIH": LogisticRegression(alpha=0, tol=1e-10)
        .fit(logit(risk)[:, None], truth)
        .coef_[0, 0],
        "calibration intercept for MSIH": brentq(lambda shift: (truth - expit(logit(risk) + shift)).sum(), -9, 9),
    }


def assert_prints(text, pattern, *expected):
    found = re.search(pattern.replace("#", NUMBER), text, re.MULTILINE)
    assert found, text
    for printed, value in zip(found.groups(), expected, strict=True):
        assert float(printed) == pytest.approx(value, abs=0.51 * 10 ** -len(printed.partition(".")[2])), pattern


def test_the_search_and_the_rerun_print_the_scores_of_the_written_predictions(study):
    pooled = by_scikit_learn(study.validation)
    by_split = pd.DataFrame(by_scikit_learn(rows) for _, rows in study.validation.groupby("split"))
    mean, deviation = by_split.mean(), by_split.std()
    assert "scored by patient, with MSIH as positive" in study.search
    winner = [mean["AUC"], deviation["AUC"], mean["accuracy"], deviation["accuracy"], pooled["ECE"]]
    assert_prints(study.search, r"^\d+ +# ± # +# ± # +#", *winner)
    assert_prints(study.search, "uncorrected validation score is #", mean["AUC"])
    assert_prints(
        study.search, "sensitivity #, specificity #", mean["sensitivity for MSIH"], mean["specificity for MSIH"]
    )
    assert_prints(study.search, "PPV #, NPV #", pooled["PPV for MSIH"], pooled["NPV for MSIH"])
    assert_prints(study.search, "the winner's ECE is #", pooled["ECE"])
    calibration = pooled["calibration slope for MSIH"], pooled["calibration intercept for MSIH"]
    assert_prints(study.search, "slope of # and an intercept of #", *calibration)
    assert f"It rests on {study.validation.patient.nunique()} patients" in study.search
    assert_prints(study.rerun, r"Validation AUC: # \(in the search: #\)", mean["AUC"], mean["AUC"])


def test_evaluate_prints_the_scores_of_the_written_predictions(study):
    expected = {title: value for title, value in by_scikit_learn(study.external).items() if np.isfinite(value)}
    assert len(re.findall(rf"^(\w.*?) +{NUMBER} +\S+ to ", study.evaluate, re.MULTILINE)) == len(expected)
    for title, value in expected.items():
        assert_prints(study.evaluate, f"^{title} +#", value)
    assert f"0 of {len(study.external)} patients come from hospitals that trained the model" in study.evaluate
