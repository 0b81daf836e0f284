"""A search's winner beside mean pooling with logistic regression, on the same splits and by patient.

python benchmarks/mean_pooling.py RUN
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from histotune.data_io.dataset import Dataset
from histotune.search import status
from histotune.search.record.read import Run


def main(path):
    run = Run(path)
    dataset = run.as_searched(Dataset(run.description.dataset))
    means, labels = np.array([dataset.array(item).mean(axis=0) for item in range(len(dataset))]), dataset.labels
    for name, steps in {"raw": [], "standardised": [StandardScaler()]}.items():
        scores = []
        for fold in run.folds:
            model = make_pipeline(*steps, LogisticRegression(max_iter=5000)).fit(means[fold.train], labels[fold.train])
            rows = pd.DataFrame(
                {"label": labels[fold.validation], "risk": model.predict_proba(means[fold.validation])[:, 1]}
            )
            patients = rows.groupby(dataset.patients[fold.validation]).mean()
            scores.append(roc_auc_score(patients.label, patients.risk))
        print(f"Mean pooling, {name} features: validation AUC {np.mean(scores):.3f}")
    print(f"The search's winner: validation AUC {status(path).best.metrics['auc']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
