"""The search that a user would otherwise write: Tune, `OptunaSearch`, `MLflowLoggerCallback` and torchmil.

    python benchmarks/headline_peer.py JOB

headline.py writes the job: bags, labels, splits and budget. Each trial that runs every split saves its networks.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from mil_baselines import torchmil_version
from mil_plain import multilinear_mixup, train_per_bag
from sklearn.metrics import roc_auc_score

# histotune's first trial is its default recipe, so the peer gets that start too.
FIRST_TRIAL = {
    "name": "dsmil",
    "query": "mlp",
    "augmentation": "none",
    "learning_rate": 2e-4,
    "weight_decay": 5e-3,
    "standardise": False,
}


def space(trial):
    if trial.suggest_categorical("name", ["dsmil", "abmil", "gated_abmil"]) == "dsmil":
        trial.suggest_categorical("query", ["mlp", "linear"])
    augmentation = trial.suggest_categorical("augmentation", ["none", "sampling", "intra_mixup"])
    if augmentation == "sampling":
        trial.suggest_float("q", 0.25, 1)
    if augmentation == "intra_mixup":
        trial.suggest_float("beta", 0, 1)
    trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True)
    trial.suggest_float("weight_decay", 1e-5, 1e-1, log=True)
    trial.suggest_categorical("standardise", [False, True])


def augmented(config, bag):
    if config["augmentation"] == "sampling":
        return bag[torch.randperm(len(bag))[: max(1, round(config["q"] * len(bag)))]]
    if config["augmentation"] == "intra_mixup" and torch.rand(()) < config["beta"]:
        return multilinear_mixup(bag)
    return bag


def train(config, bags, labels, epochs):
    """A network, and the mean and deviation that its input is standardised by."""
    scale = None
    if config["standardise"]:
        scale = torch.std_mean(torch.cat(bags), dim=0)
        bags = [standardised(bag, scale) for bag in bags]
    sizes = SimpleNamespace(**config, width=128, attention_width=64, dropout=0, gated=config["name"] == "gated_abmil")
    network = torchmil_version(sizes, bags[0].shape[1])
    train_per_bag(
        network, bags, labels, epochs, partial(augmented, config), config["learning_rate"], config["weight_decay"]
    )
    return network.eval(), scale


def standardised(bag, scale):
    return bag if scale is None else (bag - scale[1]) / scale[0]


@torch.no_grad()
def auc(model, bags, labels):
    network, scale = model
    return roc_auc_score(labels, [network.logit(standardised(bag, scale)).item() for bag in bags])


def run_trial(config, job):
    from ray import tune

    bags, labels = [torch.tensor(bag) for bag in job["bags"]], torch.tensor(job["labels"])
    models, scores = [], []
    for number, (fitted, held_out) in enumerate(job["splits"]):
        torch.manual_seed(1000 * job["seed"] + number)
        models.append(train(config, [bags[item] for item in fitted], labels[fitted], job["epochs"]))
        scores.append(auc(models[-1], [bags[item] for item in held_out], labels[held_out]))
        if len(scores) == len(job["splits"]):
            result = {"ended": time.time(), "auc": np.mean(scores), "models": models}
            torch.save(result, Path(job["folder"], f"{tune.get_context().get_trial_id()}.trial"))
        if job["tuned"] or len(scores) == len(job["splits"]):
            tune.report({"auc": np.mean(scores)})


def main(job_file):
    from histotune.search.mlflow_store import Store
    from histotune.search.session import ray_session

    job = torch.load(job_file, weights_only=False)
    folder = Path(job["folder"])
    # Ray's and MLflow's defaults contact outside addresses, so the peer starts them as histotune does.
    with ray_session():
        import ray
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        store, options = Store(None, folder), {}
        store.client.create_experiment("peer", (folder / "artifacts").as_uri())
        if job["tuned"]:
            os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
            options = {
                "reuse_actors": True,
                "max_concurrent_trials": int(ray.cluster_resources()["CPU"]),
                "scheduler": ASHAScheduler(max_t=len(job["splits"]), grace_period=2, reduction_factor=3),
            }
        searcher = OptunaSearch(space, "auc", "max", points_to_evaluate=[FIRST_TRIAL], seed=job["seed"])
        results = tune.Tuner(
            tune.with_parameters(run_trial, job=job),
            tune_config=tune.TuneConfig("max", "auc", searcher, num_samples=job["trials"], **options),
            run_config=tune.RunConfig(
                storage_path=str(folder), verbose=0, callbacks=[MLflowLoggerCallback(store.uri, experiment_name="peer")]
            ),
        ).fit()
    return 1 if results.num_errors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
