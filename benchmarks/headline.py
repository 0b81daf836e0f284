"""The same search by histotune and by Tune with torchmil: the winner's AUC on left-out patients against wall time.

    HISTOTUNE_DATA=FOLDER python benchmarks/headline.py WORK [--size paper] [--arms ARM ...] [--seeds N]

Each arm is a fresh process that has all cores, timed from its launch to its exit. Winners are scored afterwards,
off the clock, as the mean over their splits' models. WORK keeps each result, ours until the code changes. At the
default size, it exits 1 unless both targets are met.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import headline_peer
import numpy as np
import torch
from cohorts import draw_cohort, lung_dataset, stretched
from headline_results import report
from mil_plain import bags_and_labels

from histotune.search import status
from histotune.search.compute.ray.build import build_id
from histotune.search.planning.plan import make_plan
from histotune.search.stats.selection import winner
from histotune.spaces import load_space

SPACE = Path(__file__).with_name("headline.yaml")
SIZES = {
    "lung": {"patients": 100, "seeds": 3, "overrides": []},
    "paper": {"patients": 40, "seeds": 1, "overrides": ["trials=20", "evaluation.splits=5"]},
}
PEERS = ("default", "tuned")
OURS = {
    "histotune": [],
    "no racing": ["pruning=false"],
    "no racing, float32": ["pruning=false", "training.precision=float32"],
}


def timed(command, folder):
    """The times of the command's launch and exit."""
    with (folder / "output.log").open("w") as log:
        began = time.time()
        failed = subprocess.run(command, stdout=log, stderr=subprocess.STDOUT, check=False).returncode
    if failed:
        sys.exit((folder / "output.log").read_text())
    return began, time.time()


def run_ours(cohort, overrides, folder):
    command = [Path(sys.executable).with_name("histotune"), "search", SPACE, "--data", cohort.dataset.path]
    began, ended = timed([*command, "--out", folder / "run", *(f"--set={one}" for one in overrides)], folder)
    trials = sorted(status(folder / "run").trials, key=lambda trial: trial.started + trial.seconds)
    space, curve, best = load_space(SPACE, overrides).document, [], None
    for count, trial in enumerate(trials, start=1):
        if (leader := winner(trials[:count], ["auc"])) is not best:
            best = leader
            score = cohort.score_left_out(space, best.config, ["auc"], models=None)["auc"]
            curve.append((trial.started + trial.seconds - began, score))
    return {"seconds": ended - began, "curve": curve}


def run_peer(cohort, overrides, folder, tuned):
    dataset = cohort.dataset
    plan = make_plan(load_space(SPACE, overrides), dataset)
    job = {
        "bags": [np.array(dataset.array(item)) for item in range(len(dataset))],
        "labels": dataset.labels,
        "splits": [(fold.train, fold.validation) for fold in plan.folds],
        "epochs": plan.space.baseline().training.epochs,
        "trials": plan.space.trials,
        "seed": plan.space.settings.seed,
        "folder": str(folder),
        "tuned": tuned,
    }
    torch.save(job, folder / "job")
    began, ended = timed([sys.executable, headline_peer.__file__, folder / "job"], folder)
    left_out, curve, best = bags_and_labels(cohort.whole, cohort.left_out), [], -1
    trials = (torch.load(path, weights_only=False) for path in folder.glob("*.trial"))
    for trial in sorted(trials, key=lambda trial: trial["ended"]):
        if trial["auc"] > best:
            best = trial["auc"]
            score = np.mean([headline_peer.auc(model, *left_out) for model in trial["models"]])
            curve.append((trial["ended"] - began, score))
    return {"seconds": ended - began, "curve": curve}


def result_of(arm, seed, size, work):
    file = work / f"{size} {arm if arm in PEERS else f'{arm} {build_id()}'} {seed}.json"
    if not file.exists():
        source = lung_dataset(work) if size == "lung" else stretched(lung_dataset(work), work / "stretched")
        cohort = draw_cohort(source, SIZES[size]["patients"], seed, work / f"cohort-{size}-{seed}")
        overrides = [*SIZES[size]["overrides"], f"seed={seed}"]
        with tempfile.TemporaryDirectory() as scratch:
            if arm in PEERS:
                result = run_peer(cohort, overrides, Path(scratch), tuned=arm == "tuned")
            else:
                result = run_ours(cohort, overrides + OURS[arm], Path(scratch))
        file.write_text(json.dumps(result))
        print(f"{arm}, seed {seed}: {result['seconds']:.0f} s, AUC {result['curve'][-1][1]:.3f}", flush=True)
    return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", choices=SIZES, default="lung")
    parser.add_argument("--arms", nargs="+", choices=[*PEERS, *OURS], default=[*PEERS, *OURS])
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    work, size = options.work.resolve(), options.size
    work.mkdir(parents=True, exist_ok=True)
    results = {arm: [] for arm in options.arms}
    for seed in range(options.seeds or SIZES[size]["seeds"]):
        for arm in options.arms:
            results[arm].append(result_of(arm, seed, size, work))
    met = report(results, work / f"{size}.png")
    return 0 if met or size != "lung" else 1


if __name__ == "__main__":
    sys.exit(main())
