"""The search that a user would otherwise write: Tune, `OptunaSearch`, `MLflowLoggerCallback` and torchmil.

    python benchmarks/headline_peer.py JOB

headline.py writes the job: bags, labels, splits and budget. Each trial that runs every split saves its networks.
"""

import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from mil_baselines import torchmil_version
from mil_plain import multilinear_mixup, sample, train_per_bag
from sklearn.metrics import roc_auc_score
from tune_peer import tune_search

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
    chosen = trial.suggest_categorical("augmentation", ["none", "sampling", "intra_mixup"])
    if chosen == "sampling":
        trial.suggest_float("q", 0.25, 1)
    if chosen == "intra_mixup":
        trial.suggest_float("beta", 0, 1)
    trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True)
    trial.suggest_float("weight_decay", 1e-5, 1e-1, log=True)
    trial.suggest_categorical("standardise", [False, True])


def augmentation(config):
    if config["augmentation"] == "sampling":
        return partial(sample, share=config["q"])
    if config["augmentation"] == "intra_mixup":
        return lambda bag: multilinear_mixup(bag) if torch.rand(()) < config["beta"] else bag
    return None


def train(config, bags, labels, epochs):
    """A network, and the mean and deviation that its input is standardised by."""
    scale = None
    if config["standardise"]:
        scale = torch.std_mean(torch.cat(bags), dim=0)
        bags = [standardised(bag, scale) for bag in bags]
    sizes = SimpleNamespace(**config, width=128, attention_width=64, dropout=0, gated=config["name"] == "gated_abmil")
    network = torchmil_version(sizes, bags[0].shape[1]).to(bags[0].device)
    train_per_bag(network, bags, labels, epochs, augmentation(config), config["learning_rate"], config["weight_decay"])
    return network.eval(), scale


def standardised(bag, scale):
    return bag if scale is None else (bag - scale[1]) / scale[0]


@torch.no_grad()
def auc(model, bags, labels):
    network, scale = model
    return roc_auc_score(labels, [network.logit(standardised(bag, scale)).item() for bag in bags])


def run_trial(config, data):
    from ray import tune

    bags, labels = [torch.tensor(bag) for bag in data["bags"]], torch.tensor(data["labels"])
    models, scores = [], []
    for number, (fitted, held_out) in enumerate(data["splits"]):
        torch.manual_seed(1000 * data["seed"] + number)
        models.append(train(config, [bags[item] for item in fitted], labels[fitted], data["epochs"]))
        scores.append(auc(models[-1], [bags[item] for item in held_out], labels[held_out]))
        if len(scores) == len(data["splits"]):
            result = {"ended": time.time(), "auc": np.mean(scores), "models": models}
            torch.save(result, Path(data["folder"], f"{tune.get_context().get_trial_id()}.trial"))
        if data["tuned"] or len(scores) == len(data["splits"]):
            tune.report({"score": np.mean(scores)})


def main(job_file):
    job = torch.load(job_file, weights_only=False)
    splits = len(job["splits"]) if job["tuned"] else None
    sampling = {"points_to_evaluate": [FIRST_TRIAL], "seed": job["seed"]}
    tune_search(run_trial, job, space, Path(job["folder"]), job["trials"], splits=splits, **sampling)


if __name__ == "__main__":
    main(sys.argv[1])
