"""A search's test AUC on provided folds, beside reference DSMIL and mean pooling, with paired intervals.

python benchmarks/lung_folds.py DATASET SEARCHED_FINAL DSMIL_FINAL

Mean pooling is logistic regression, with its scaling and penalty chosen on each fold's validation part.
Patients are scored, and the intervals come from resampling them, in all folds at once.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from histotune.data_io.dataset import Dataset

RESAMPLES = 1000


def rerun_scores(dataset, final):
    table = pd.read_csv(f"{final}/predictions.csv", dtype={"id": str}).query("part == 'test'")
    scores = table.set_index(["split", "id"])[f"p_{dataset.classes[1]}"]
    return [scores[number][np.array(dataset.ids)[fold.test]].to_numpy() for number, fold in enumerate(dataset.folds)]


def mean_pooling_scores(dataset):
    means, labels = np.array([dataset.array(item).mean(axis=0) for item in range(len(dataset))]), dataset.labels
    for fold in dataset.folds:
        models = [
            make_pipeline(StandardScaler(with_std=scaled), LogisticRegression(C=strength, max_iter=5000))
            for scaled in (False, True)
            for strength in (0.01, 0.1, 1, 10)
        ]
        for model in models:
            model.fit(means[fold.train], labels[fold.train])
        aucs = [roc_auc_score(labels[fold.validation], one.decision_function(means[fold.validation])) for one in models]
        yield models[np.argmax(aucs)].predict_proba(means[fold.test])[:, 1]


def mean_auc(dataset, scores, weights):
    """A value for each row of `weights`, which counts how often each item was drawn."""
    aucs = []
    for fold, of_slides in zip(dataset.folds, scores, strict=True):
        _, first, patient = np.unique(dataset.patients[fold.test], return_index=True, return_inverse=True)
        score = np.bincount(patient, of_slides) / np.bincount(patient)
        positive, weight = dataset.labels[fold.test[first]] == 1, weights[:, fold.test[first]]
        wins = (1 + np.sign(score[positive, None] - score[~positive])) / 2
        pairs = weight[:, positive].sum(axis=1) * weight[:, ~positive].sum(axis=1)
        aucs.append(np.einsum("rp,pn,rn->r", weight[:, positive], wins, weight[:, ~positive]) / pairs)
    return np.mean(aucs, axis=0)


def main(path, searched, dsmil):
    dataset = Dataset(path)
    names, patient = np.unique(dataset.patients, return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    weights = np.vstack([np.ones(len(dataset)), drawn[:, patient]])
    methods = {
        "The search": rerun_scores(dataset, searched),
        "Reference DSMIL": rerun_scores(dataset, dsmil),
        "Mean pooling": list(mean_pooling_scores(dataset)),
    }
    aucs = {name: mean_auc(dataset, scores, weights) for name, scores in methods.items()}
    print("| Method | Mean test AUC (95% interval) | The search's lead (95% interval) |\n|---|---|---|")
    for name, auc in aucs.items():
        lead = "" if name == "The search" else with_interval(aucs["The search"] - auc, "+.3f")
        print(f"| {name} | {with_interval(auc, '.3f')} | {lead} |")


def with_interval(values, form):
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return f"{values[0]:{form}} ({low:{form}} to {high:{form}})"


if __name__ == "__main__":
    main(*sys.argv[1:])
