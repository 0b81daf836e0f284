"""For each command, the script that a user would otherwise write. commands.py runs them in its cohort's folder.

    python benchmarks/commands_plain.py COMMAND

Each function imports what it needs and then yields, so that its time can be given with and without the imports.
"""

import csv
import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

HERE = Path("plain").absolute()


def ingest(cohort="cohort"):
    import h5py
    import pandas as pd
    import torch

    yield
    table, bags = pd.read_csv(f"{cohort}.csv"), []
    for name in table["slide_id"]:
        with h5py.File(f"{cohort}/{name}.h5") as file:
            bags.append(torch.from_numpy(file["features"][()]))
        assert bags[-1].isfinite().all()
    with (HERE / f"{cohort}.pt").open("wb") as file:
        torch.save((bags, torch.tensor(table["label"])), file)
        os.fsync(file.fileno())


def inspect():
    import torch

    yield
    bags, labels = torch.load(HERE / "cohort.pt", mmap=True)
    print(len(bags), bags[0].shape[1], Counter(labels.tolist()))


def _trained(bags, labels, split, epochs, **optimiser):
    """The network, and its AUC on the held-out bags."""
    import torch
    from mil_plain import PlainDsmil, train_per_bag

    fitted, held_out = split
    network = PlainDsmil(bags[0].shape[1], int(labels.max()) + 1, "mlp")
    train_per_bag(network, [bags[item] for item in fitted], labels[fitted], epochs, **optimiser)
    return network, _auc(labels[held_out], torch.stack([network.logits(bags[item]) for item in held_out]).softmax(1))


def _auc(labels, probabilities):
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(
        labels, probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities, multi_class="ovr"
    )


def _space(trial):
    trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)
    trial.suggest_float("weight_decay", 1e-4, 1e-2, log=True)


def search():
    import mlflow  # noqa: F401
    import optuna  # noqa: F401
    import torch
    from tune_peer import tune_search

    from histotune.search.compute.ray.session import prepare_ray

    prepare_ray(None)

    def run_trial(config, data):
        from ray import tune

        (bags, labels), scores = torch.load(HERE / "cohort.pt", mmap=True), []
        for split in data["splits"]:
            scores.append(_trained(bags, labels, split, data["epochs"], **config)[1])
            tune.report({"score": sum(scores) / len(scores)})

    yield
    job = json.loads(Path("job.json").read_bytes())
    tune_search(run_trial, job, _space, HERE, job["trials"], splits=len(job["splits"]))


def _study():
    import alembic.command  # noqa: F401
    import optuna.storages._rdb.models

    optuna.logging.disable_default_handler()
    return lambda: optuna.load_study(study_name="histotune", storage="sqlite:///cli/runs/run/study.db")


def status():
    load = _study()
    yield
    print(sorted((trial.value or 0, trial.number) for trial in load().trials)[-10:])


def export():
    load = _study()
    yield
    (HERE / "best.json").write_text(json.dumps(load().best_params))


def _mlflow_run():
    from histotune.search.tracking.store import MlflowStore

    client = MlflowStore(None, HERE).client
    return client, client.create_run(client.get_experiment_by_name("peer").experiment_id).info.run_id


def report():
    """Five of our report's figures, attached to MLflow as it is, but none of its intervals or tables."""
    import mlflow  # noqa: F401
    import numpy as np
    import pandas as pd
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots
    from sklearn.metrics import ConfusionMatrixDisplay, roc_curve

    load = _study()
    yield
    study, (client, run) = load(), _mlflow_run()
    for plot in (plots.plot_optimization_history, plots.plot_param_importances, plots.plot_slice):
        plot(study)
    predictions = pd.read_feather(f"cli/runs/run/predictions/{study.best_trial.number:05}.arrow")
    labels = pd.factorize(pd.read_feather("cli/runs/run/splits.arrow")["label"])[0][predictions["item"]]
    logits, (_, axes) = np.stack(predictions["logits"]), pyplot.subplots()
    for label in range(logits.shape[1]):
        axes.plot(*roc_curve(labels == label, logits[:, label])[:2])
    ConfusionMatrixDisplay.from_predictions(labels, logits.argmax(axis=1))
    for number in pyplot.get_fignums():
        client.log_figure(run, pyplot.figure(number), f"{number}.svg")


def rerun():
    import mlflow  # noqa: F401
    import sklearn.metrics  # noqa: F401
    import torch
    import torch._dynamo  # The optimiser would import it.

    yield
    job, (bags, labels) = json.loads(Path("job.json").read_bytes()), torch.load(HERE / "cohort.pt")
    results = [_trained(bags, labels, split, job["epochs"]) for split in job["splits"] * job["seeds"]]
    torch.save([network for network, _ in results], HERE / "models.pt")
    client, run = _mlflow_run()
    client.log_metric(run, "auc", sum(score for _, score in results) / len(results))
    client.log_artifact(run, HERE / "models.pt")


def _ensemble():
    import torch

    networks = torch.load(HERE / "models.pt", weights_only=False)
    return lambda bag: (sum(network.logits(bag) for network in networks) / len(networks)).softmax(0)


def evaluate():
    """One metric with its interval, where ours gives ten or more."""
    import numpy as np
    import sklearn.metrics  # noqa: F401
    import torch

    yield
    bags, labels = torch.load(HERE / "external.pt")
    probabilities = torch.stack([*map(_ensemble(), bags)])
    by_class = [np.flatnonzero(labels == label) for label in labels.unique()]
    draws = (np.concatenate([np.random.choice(items, len(items)) for items in by_class]) for _ in range(1000))
    print(np.quantile([_auc(labels[drawn], probabilities[drawn]) for drawn in draws], [0.025, 0.975]))


def predict():
    import h5py
    import torch

    yield
    ensemble = _ensemble()
    with (HERE / "predictions.csv").open("w") as table:
        for path in sorted(Path("external").iterdir()):
            with h5py.File(path) as file:
                csv.writer(table).writerow([path.stem, *ensemble(torch.from_numpy(file["features"][()])).tolist()])


if __name__ == "__main__":
    from histotune.search.privacy import keep_private

    keep_private()
    steps = globals()[sys.argv[1]](*sys.argv[2:])
    next(steps)
    began = time.perf_counter()
    next(steps, None)
    print(time.perf_counter() - began)
