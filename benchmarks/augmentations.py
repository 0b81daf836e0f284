"""What each augmentation gains on the patients left out, over many 40-patient cohorts of TCGA lung.

python -m benchmarks.augmentations WORK_FOLDER [COHORTS]     (needs HISTOTUNE_DATA)

DSMIL trains on a whole cohort with the MixUp-MIL paper's settings. Nothing is tuned.
"""

import sys

import numpy as np
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

from histotune.models.fitting import fit
from histotune.models.mil.recipe import MilRecipe
from histotune.models.task import Context, Split

from .cohorts import draw_patients, lung_dataset

PATIENTS = 40
ARMS = {
    "None": {"name": "none"},
    "Random sampling": {"name": "sampling"},
    "Selective sampling": {"name": "selective_sampling"},
    "Noise": {"name": "noise"},
    "Inter-MixUp V1": {"name": "inter_mixup", "pairs": "same_class"},
    "Inter-MixUp V2": {"name": "inter_mixup", "pairs": "any_class"},
    "Intra-MixUp, linear": {"name": "intra_mixup", "alpha": "linear"},
    "Intra-MixUp, multilinear": {"name": "intra_mixup", "alpha": "multilinear"},
    "PseMix": {"name": "psemix"},
    "Feature dropout": {"name": "feature_dropout"},
}


def scores(lung, splits, augmentation):
    """Accuracy and AUC, a row per cohort."""
    context, rows = Context(0, max(len(split.train) for split in splits)), {}
    for result in fit(MilRecipe(augmentation=augmentation), lung, splits, context):
        labels, margin = lung.labels[splits[result.split].held_out], result.logits[:, 1] - result.logits[:, 0]
        rows[result.split] = np.mean((margin > 0) == labels), roc_auc_score(labels, margin)
    return np.array([rows[split.number] for split in splits])


def main(work, cohorts=40):
    torch.set_num_threads(1)
    lung, plain = lung_dataset(work), None
    inside = [np.isin(lung.patients, draw_patients(lung, PATIENTS, seed)[0]) for seed in range(int(cohorts))]
    splits = [Split(number, np.flatnonzero(mask), np.flatnonzero(~mask)) for number, mask in enumerate(inside)]
    print("| Augmentation | Accuracy | Gain (95% interval) | AUC | Gain (95% interval) |\n|---|---|---|---|---|")
    for name, augmentation in ARMS.items():
        own, cells = scores(lung, splits, augmentation), [name]
        for column in range(2):
            cells += [f"{own[:, column].mean():.3f}", "" if plain is None else gain(own[:, column] - plain[:, column])]
        plain = own if plain is None else plain
        print("|", " | ".join(cells), "|", flush=True)


def gain(differences):
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{differences.mean():+.3f} ({low:+.3f} to {high:+.3f})"


if __name__ == "__main__":
    main(*sys.argv[1:])
