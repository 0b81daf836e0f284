"""A whole search on one GPU, beside the tuned peer's loop on that GPU.

    python benchmarks/gpu_search.py [TRIALS]

Both search headline.yaml on one synthetic cohort, a trial at a time and without Ray. The peer is Optuna with
successive halving over torchmil's networks, and has its bags on the GPU beforehand. Ours is timed from the call to the
verdict, with MLflow. Exits 1 if ours is under 50 times as fast.
"""

import sys
import tempfile
import time
from pathlib import Path

import headline_peer
import numpy as np
import optuna
import torch
from mil_data import skewed
from mil_plain import bags_and_labels

from histotune.search import search
from histotune.search.record.read import Run

TARGET = 50
SPACE = Path(__file__).with_name("headline.yaml")


def peer_search(dataset, run, trials):
    """Returns its seconds, and how many splits it trained."""
    bags, labels = bags_and_labels(dataset, np.arange(len(dataset)))
    bags, on_gpu, epochs = [bag.cuda() for bag in bags], labels.cuda(), run.description.space["training"]["epochs"]

    def objective(trial):
        headline_peer.space(trial)
        scores = []
        for fold in run.folds:
            model = headline_peer.train(trial.params, [bags[item] for item in fold.train], on_gpu[fold.train], epochs)
            scores.append(headline_peer.auc(model, [bags[item] for item in fold.validation], labels[fold.validation]))
            trial.report(np.mean(scores), len(scores))
            if trial.should_prune():
                raise optuna.TrialPruned
        return np.mean(scores)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=2, reduction_factor=3)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner)
    study.enqueue_trial(headline_peer.FIRST_TRIAL)
    began = time.perf_counter()
    study.optimize(objective, trials)
    return time.perf_counter() - began, sum(len(trial.intermediate_values) for trial in study.trials)


def main(trials=12):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        dataset = skewed(Path(scratch, "data"), 60, 400, 3000, 512, 2)
        began = time.perf_counter()
        result = search(SPACE, dataset, Path(scratch, "run"), trials=int(trials), local=True)
        ours = time.perf_counter() - began
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        print(f"Ours: {ours:.1f} s for {sum(trial.splits for trial in result.trials)} splits", flush=True)
        peer, splits = peer_search(dataset, Run(result.path), int(trials))
    print(f"The peer: {peer:.1f} s for {splits} splits, {peer / ours:.1f} times as long")
    return 0 if peer / ours >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
