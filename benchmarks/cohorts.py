"""Small cohorts drawn from TCGA lung, with the other patients left out to say what a winner is really worth."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from histotune.data_io.dataset import Dataset
from histotune.data_io.ingest import ingest_features
from histotune.data_io.writer import Item, write_dataset
from histotune.models.fitting import apply
from histotune.search.compute.assignment import Assignment
from histotune.search.planning.plan import make_plan
from histotune.search.stats.predictions import Predictions, Scoring
from histotune.spaces.loading import load_space

MODELS_SCORED = 5
AUGMENTATIONS = {
    "one_of": [
        {"name": "none"},
        {"name": "sampling", "q": {"uniform": [0.25, 1]}},
        {"name": "inter_mixup", "pairs": {"choice": ["same_class", "any_class"]}},
        {"name": "intra_mixup", "alpha": "linear", "beta": {"uniform": [0, 1]}},
    ]
}


def lung_dataset(work):
    path, source = Path(work, "lung"), Path(os.environ["HISTOTUNE_DATA"], "tcga_lung")
    if not path.exists():
        ingest_features(source / "features", path, labels=source / "labels.csv", label_column="oncotree_code")
    return Dataset(path)


def stretched(lung, path, slides=300):
    """Some of its slides at the MixUp-MIL paper's size: redrawn to 1024 instances, projected to 512, plus noise."""
    if not path.exists():
        random = np.random.default_rng(0)
        projection = random.normal(size=(lung.feature_dim, 512)) / lung.feature_dim**0.5

        def item(number):
            bag = random.choice(lung.array(number) @ projection, 1024)
            bag += random.normal(size=bag.shape) * bag.std(axis=0) / 2
            label = lung.classes[lung.labels[number]]
            return Item(lung.ids[number], str(lung.patients[number]), label, bag.astype(np.float32))

        write_dataset(path, "bags", map(item, np.sort(random.permutation(len(lung))[:slides])), synthetic=True)
    return Dataset(path)


@dataclass
class SmallCohort:
    lung: Dataset
    dataset: Dataset
    left_out: np.ndarray

    def score_left_out(self, space, config, metric, models=MODELS_SCORED):
        """The mean score of the config's first few models on the left-out patients, and their ensemble's."""
        plan = make_plan(load_space(space), self.dataset)
        assignment = Assignment.of(plan)
        assignment = replace(assignment, context=replace(assignment.context, keep_weights=True))
        recipe, cohort = (
            plan.space.recipe(config),
            Scoring.of(self.lung.labels, self.lung.patients, "slide", 15),
        )
        logits = [
            apply(recipe, progress.weights, 2, self.lung, self.left_out, "cpu").logits
            for progress in assignment.train(config, slice(models))
        ]

        def score(members):
            predictions = Predictions.gather((number, self.left_out, one) for number, one in enumerate(members))
            return cohort.cases(predictions).summary([metric]).metrics[metric]

        return score(logits), score([np.mean(logits, axis=0)])


def draw_patients(lung, patients, seed, shuffle_labels=False):
    """Equally many patients of each class, and their labels."""
    random = np.random.default_rng([patients, seed])
    label_of = dict(zip(lung.patients, lung.labels, strict=True))
    by_class = [[name for name, label in label_of.items() if label == wanted] for wanted in (0, 1)]
    chosen = np.concatenate([random.choice(names, patients // 2, replace=False) for names in by_class])
    labels = [label_of[name] for name in chosen]
    return chosen, random.permutation(labels) if shuffle_labels else labels


def draw_cohort(lung, patients, seed, path, shuffle_labels=False):
    """Some patients with all their slides, as a dataset."""
    chosen, labels = draw_patients(lung, patients, seed, shuffle_labels)
    label_of = dict(zip(chosen, labels, strict=True))
    inside = np.isin(lung.patients, chosen)
    if not path.exists():
        items = (
            Item(
                lung.ids[item],
                str(lung.patients[item]),
                lung.classes[label_of[lung.patients[item]]],
                lung.array(item),
            )
            for item in np.flatnonzero(inside)
        )
        write_dataset(path, "bags", items)
    return SmallCohort(lung, Dataset(path), np.flatnonzero(~inside))
