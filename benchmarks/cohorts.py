"""Small cohorts drawn from TCGA, with the other patients left out to say what a winner is really worth."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from histotune.data_io.dataset import Dataset
from histotune.data_io.ingest import ingest_features
from histotune.data_io.writer import Item, write_dataset
from histotune.models.fitting import apply
from histotune.search.compute.assignment import Assignment
from histotune.search.compute.jobs import TrainingJob, out_of_fold, run_jobs
from histotune.search.compute.local import LocalExecutor
from histotune.search.planning.plan import make_plan
from histotune.search.planning.resources import ResourceRequest
from histotune.search.stats.predictions import Predictions
from histotune.search.stats.scoring import Scoring
from histotune.spaces.loading import load_space

MODELS_SCORED = 5


def lung_dataset(work):
    path, source = Path(work, "lung"), Path(os.environ["HISTOTUNE_DATA"], "tcga_lung")
    if not path.exists():
        ingest_features(source / "features", path, labels=source / "labels.csv", label_column="oncotree_code")
    return Dataset(path)


def organ_dataset(work, organ, target):
    path, source = Path(work, f"{organ}-{target}"), Path(os.environ["HISTOTUNE_DATA"], "tcga", organ)
    if not path.exists():
        ingest_features(source / "features", path, labels=source / "clinical.csv", label_column=target)
    return Dataset(path).for_target()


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
    whole: Dataset
    dataset: Dataset
    left_out: np.ndarray

    def predict_left_out(self, space, config, models=MODELS_SCORED):
        """The config's first few models' recalibrated logits for the left-out items, and the plan behind them."""
        plan = make_plan(load_space(space), self.dataset)
        assignment = Assignment.of(plan)
        job = TrainingJob(replace(assignment, splits=assignment.splits[:models]), config)
        (members,) = run_jobs(LocalExecutor(), [job], replace(plan.needs, request=ResourceRequest(cpus=1)))
        recalibration, recipe = plan.scoring.recalibration(out_of_fold(plan, members)), plan.space.recipe(config)
        logits = (apply(recipe, member.weights, 2, self.whole, self.left_out, "cpu").logits for member in members)
        return [recalibration(one) for one in logits], plan

    def left_out_cases(self, logits, plan):
        """A split for each array of logits, scored as the plan's own patients are."""
        patients = np.unique(self.whole.patients, return_inverse=True)[1]
        scoring = Scoring(self.whole.labels, patients, plan.scoring.by_patient, plan.scoring.rules)
        return scoring.cases(Predictions.gather((number, self.left_out, one) for number, one in enumerate(logits)))

    def score_left_out(self, space, config, metrics, models=MODELS_SCORED):
        """The mean scores of the config's first few models on the left-out patients."""
        return self.left_out_cases(*self.predict_left_out(space, config, models)).summary(metrics).metrics


def draw_patients(whole, patients, seed, shuffle_labels=False, share=0.5):
    """Patients of whom `share` are of the second class, and their labels."""
    random, second = np.random.default_rng([patients, seed]), round(share * patients)
    label_of = dict(zip(whole.patients, whole.labels, strict=True))
    by_class = [[name for name, label in label_of.items() if label == wanted] for wanted in (0, 1)]
    sizes = zip(by_class, (patients - second, second), strict=True)
    chosen = np.concatenate([random.choice(names, size, replace=False) for names, size in sizes])
    labels = [label_of[name] for name in chosen]
    return chosen, random.permutation(labels) if shuffle_labels else labels


def draw_cohort(whole, patients, seed, path, shuffle_labels=False, share=0.5):
    """Some patients with all their slides, as a dataset."""
    chosen, labels = draw_patients(whole, patients, seed, shuffle_labels, share)
    label_of = dict(zip(chosen, labels, strict=True))
    inside = np.isin(whole.patients, chosen)
    if not path.exists():
        items = (
            Item(
                whole.ids[item],
                str(whole.patients[item]),
                whole.classes[label_of[whole.patients[item]]],
                whole.array(item),
            )
            for item in np.flatnonzero(inside)
        )
        write_dataset(path, "bags", items, classes=whole.classes)
    return SmallCohort(whole, Dataset(path), np.flatnonzero(~inside))
