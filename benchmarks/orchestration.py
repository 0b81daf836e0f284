"""What a trial costs beyond its training, beside Tune with `OptunaSearch` and `MLflowLoggerCallback`.

python benchmarks/orchestration.py [TRIALS] [PEER_TRIALS]

Both sides run one trial at a time, so that the cost is not divided among cores. Ours includes a real, tiny
training and all its metrics; the peer's trials do nothing. Each time runs from the end of the first trial
until the call returns with MLflow written.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tune_peer import tune_search

from histotune.data_io.writer import Item, write_dataset
from histotune.search import search
from histotune.search.compute.ray.session import ray_session
from histotune.search.tracking.store import MlflowStore

SPACE = {
    "objective": "accuracy",
    "evaluation": {"splits": 1},
    "model": {"query": "linear", "instance_weight": {"uniform": [0.1, 0.9]}},
    "training": {"epochs": 1, "learning_rate": {"log_uniform": [1e-4, 1e-2]}},
}


def ours(folder, trials):
    random = np.random.default_rng(0)
    items = [Item(f"s{n}", f"p{n}", "AB"[n % 2], random.normal(size=(2, 4)).astype(np.float32)) for n in range(10)]
    finishes = []
    dataset = write_dataset(folder / "data", "bags", items)
    search(
        SPACE,
        dataset,
        folder / "run",
        trials=trials,
        parallel=1,
        on_update=lambda _: finishes.append(time.perf_counter()),
    )
    seconds = time.perf_counter() - finishes[1]
    client = MlflowStore(None, folder).client
    assert len(client.search_runs([one.experiment_id for one in client.search_experiments()])) == trials + 1
    return seconds / (trials - 1)


def peer_space(trial):
    trial.suggest_float("weight", 0.1, 0.9)
    trial.suggest_float("rate", 1e-4, 1e-2, log=True)


def peer(folder, trials):
    from ray import tune

    finishes = []

    class Clock(tune.Callback):
        def on_trial_complete(self, **_):
            finishes.append(time.perf_counter())

    tune_search(
        lambda config, data: {"score": config["weight"]},
        None,
        peer_space,
        folder,
        trials,
        callbacks=[Clock()],
        at_once=1,
    )
    return (time.perf_counter() - finishes[0]) / (trials - 1)


def main(trials=200, peer_trials=30):
    with tempfile.TemporaryDirectory() as scratch, ray_session():
        per_trial, peer_per_trial = ours(Path(scratch), int(trials)), peer(Path(scratch), int(peer_trials))
    print(f"histotune, {trials} trials: {per_trial * 1000:.0f} ms a trial")
    print(f"Tune, {peer_trials} trials: {peer_per_trial * 1000:.0f} ms a trial ({peer_per_trial / per_trial:.1f}x)")


if __name__ == "__main__":
    main(*sys.argv[1:])
