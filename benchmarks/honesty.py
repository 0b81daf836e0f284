"""Whether the estimate and the verdict hold, on many small cohorts of four TCGA organs.

python -m benchmarks.honesty WORK_FOLDER [COHORTS]     (needs HISTOTUNE_DATA; resumes where it stopped)

Each cell gets COHORTS real searches. The truth is what the winner's models score on the organ's other patients,
weighted to the cohort's share of each class. Exits 1 if a target is missed.
"""

import json
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from histotune.search import search
from histotune.search.record.read import Run
from histotune.search.stats.bootstrap import patient_counts
from histotune.search.stats.estimate import Replay
from histotune.search.stats.intervals import Z_95, interval_from_error
from histotune.search.tracking.store import DATABASE_FILE, MlflowStore

from .cohorts import draw_cohort, organ_dataset

TASKS = [("colorectal", "tp53"), ("glioma", "idh"), ("thyroid", "braf"), ("uterus", "tp53")]
# Small networks and two epochs, so that a thousand searches are affordable. The baseline is a fair one: a search that
# beat a straw man could never be falsely called better.
SPACE = {
    "trials": 24,
    "evaluation": {"splits": 10},
    "baseline": {"model": {"name": "mean_pooling"}, "training": {"learning_rate": 3e-3, "standardise": True}},
    "model": {
        "one_of": [{"name": "mean_pooling"}, {"name": "max_pooling", "width": 16}, {"name": "abmil", "width": 16}]
    },
    "training": {
        "epochs": 2,
        "learning_rate": {"log_uniform": [1e-3, 5e-2]},
        "weight_decay": {"log_uniform": [1e-4, 1e-1]},
        "standardise": {"choice": [False, True]},
        "class_weighting": {"choice": ["none", "balanced"]},
    },
}


class Cell(NamedTuple):
    labels: str
    metric: str
    patients: int
    share: float


CELLS = [Cell(*values) for values in product(("true", "shuffled"), ("accuracy", "auc"), (40, 125), (0.5, 0.15))]


def truth(cohort, cell, space, config):
    """One model's score, that score's standard error, and the ensemble's score."""
    logits, plan = cohort.predict_left_out(space, config)
    cohort_share = round(cell.share * cell.patients) / cell.patients

    def scores(members, resamples):
        cases = cohort.left_out_cases(members, plan)
        if cell.labels == "shuffled":
            # Labels that have nothing to do with the slides: every patient counts once under each.
            cases = cases.where(np.tile(np.arange(len(cases.labels)), 2))
            cases = replace(cases, labels=np.arange(2).repeat(len(cases.labels) // 2))
        patients, patient_of = np.unique(cases.patients, return_inverse=True)
        counts = np.vstack([np.ones(len(patients)), patient_counts(len(patients), resamples)])[:, patient_of]
        is_second = cases.labels == 1
        for rows, share in ((is_second, cohort_share), (~is_second, 1 - cohort_share)):
            counts[:, rows] *= share / counts[:, rows].sum(axis=1, keepdims=True)
        return cases.weighted([cell.metric], counts)[cell.metric]

    of_members = scores(logits, 100)
    return of_members[0], of_members[1:].std(), scores([np.mean(logits, axis=0)], 1)[0]


def percentile_width(run, metric):
    """Of the resamples' central 95%, or Wilson's interval where that is wider: the usual interval for this method."""
    trials = run.trials()
    scores = Replay(trials, [metric], run.cases).left_out_scores
    least = interval_from_error(float(np.nanmean(scores)), 0, metric, run.cases(0))
    low, high = np.nanquantile(scores, [0.025, 0.975])
    return max(high, least[1]) - min(low, least[0])


def one_cohort(work, cell, number):
    folder = Path(work, "honesty", "-".join(map(str, cell)), str(number))
    if not (folder / "result.json").exists():
        # A seed of its own, so that the cells' errors are independent and can be pooled.
        seed, whole = 10_000 * CELLS.index(cell) + number, organ_dataset(work, *TASKS[number % len(TASKS)])
        cohort = draw_cohort(whole, cell.patients, seed, folder / "data", cell.labels == "shuffled", cell.share)
        space = SPACE | {"objective": cell.metric, "seed": seed}
        shutil.copy(Path(work, DATABASE_FILE), folder)
        result = search(space, cohort.dataset, folder / "run", local=True, cpus=1)
        row = result.estimate | {"best": result.best.metrics[cell.metric]}
        row["truth"], row["truth_error"], row["ensemble"] = truth(cohort, cell, space, result.best.config)
        row["called_better"] = result.findings.comparison.better and not result.best.baseline
        row["falsely_better"] = row["called_better"] and bool(
            row["truth"] <= truth(cohort, cell, space, result.trials[0].config)[0] + 1e-9
        )
        row["percentile_width"] = percentile_width(Run(result.path), cell.metric)
        (folder / "result.json").write_text(json.dumps(row))
        shutil.rmtree(folder / "data")
        (folder / DATABASE_FILE).unlink()
    return cell._asdict() | json.loads((folder / "result.json").read_text())


def with_measures(rows):
    rows = rows.assign(bias=rows.value - rows.truth, width=rows.high - rows.low)
    rows["covered"] = (rows.low <= rows.truth) & (rows.truth <= rows.high)
    # The truth is itself measured on a few hundred patients, which would make a right interval look too narrow.
    reach = np.where(rows.truth > rows.value, rows.high - rows.value, rows.value - rows.low)
    rows["covered_allowing"] = rows.bias.abs() <= np.hypot(reach, Z_95 * rows.truth_error)
    return rows


def report(title, rows):
    """Print a row of the table, and say whether its targets were met."""

    def mean(name, form):
        return f"{rows[name].mean():{form}} ± {rows[name].sem():{form.lstrip('+')}}"

    narrower = 1 - rows.width.mean() / rows.percentile_width.mean()
    targets = {
        "bias": abs(rows.bias.mean()) <= (0.02 if set(rows.labels) == {"shuffled"} else 0.015),
        "coverage": 0.92 <= round(rows.covered_allowing.mean(), 2) <= 0.98,
        "width": round(narrower, 2) >= 0.2,
        "false claims": rows.falsely_better.mean() <= 0.05,
    }
    cells = [title, len(rows), *(f"{rows[name].mean():.3f}" for name in ("best", "value", "truth", "ensemble"))]
    cells += [mean("bias", "+.3f"), mean("covered", ".1%"), mean("covered_allowing", ".1%")]
    cells += [f"{rows.width.mean():.2f}", f"{narrower:.0%}", mean("falsely_better", ".1%")]
    print("|", " | ".join(map(str, cells)), "|", ", ".join(name for name, met in targets.items() if not met), "|")
    return all(targets.values())


def main(work, cohorts=100):
    work = Path(work).resolve()
    for task in TASKS:
        organ_dataset(work, *task)
    # Making a store takes longer than these searches do, so each gets a copy of an empty one.
    MlflowStore(None, work)
    numbers, cells = zip(*product(range(int(cohorts)), CELLS), strict=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor() as pool:
        rows = with_measures(pd.DataFrame(pool.map(partial(one_cohort, work), cells, numbers)))
    columns = (
        "Cell | Cohorts | Best score | Estimate | Truth | Ensemble | Bias | Covered | Allowing for the truth's error"
    )
    print(f"| {columns} | Width | Narrower by | Falsely better | Missed |\n" + "|---" * 13 + "|")
    met = [
        report(", ".join(map(str, key)), part)
        for keys in (list(Cell._fields), ["labels", "metric", "patients"], ["labels", "metric"])
        for key, part in rows.groupby(keys, sort=False)
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
