"""Writes the files that stand for a released format: python tests/formats/write_fixtures.py NEW_FOLDER

Run it with that release installed, and copy the folder to tests/formats/format-N. Runs and exports record absolute
paths, so choose a folder whose path names nobody. Everything is synthetic, and only the documented API is used.
"""

import csv
import json
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path

import h5py
import numpy as np

from histotune.data_io.ingest import ingest_features, ingest_images
from histotune.data_io.synthetic import write_synthetic_images
from histotune.search import export, predict, ray_session, rerun, search, status

RATE = {"log_uniform": [3e-3, 1e-1]}
MIL = {
    "trials": 5,
    "model": {"query": "linear"},
    "training": {"epochs": 3, "precision": "float32", "learning_rate": RATE},
}
MULTISCALE = {
    "task": "multiscale",
    "trials": 3,
    "model": {"backbone": "test_resnet", "weights": "random", "image_size": 32, "crops": 1},
    # At a higher rate, two epochs turn a difference in rounding into another model.
    "training": {"epochs": 2, "batch_size": 8, "precision": "float32", "learning_rate": {"uniform": [1e-5, 3e-4]}},
}
# By dataset. What a space leaves unsaid is as much a part of the fixture as what it says.
SPACES = {
    "bags": MIL | {"evaluation": {"splits": 6}},
    "unknown-patients": MIL | {"evaluation": {"splits": 4}},
    "provided-folds": MIL | {"objective": "auc"},
    "images": MULTISCALE | {"evaluation": {"test": 0.2}},
}


def write_features(folder):
    """110 patients of four hospitals. The rare class sorts first, and every fifth patient has two slides."""
    random, rows, sides = np.random.default_rng(0), [], ("test", "val", "train", "train")
    folder.mkdir(parents=True)
    for patient in range(110):
        is_rare = patient % 4 == 0
        for slide in range(1 + (patient % 5 == 0)):
            name, bag = f"s{len(rows):03}", random.normal(size=(4, 8)) + 1.2 * is_rare * np.eye(8)[slide]
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file["features"], file["coords"] = bag.astype(np.float16), 256 * np.argwhere(np.ones((2, 2)))
            folds = {f"fold_{fold}": sides[(patient // 4 + fold) % 4] for fold in range(3)}
            label, site = "MSIH" if is_rare else "nonMSIH", "ABCD"[0 if is_rare and patient < 80 else patient // 4 % 4]
            rows.append({"slide_id": name, "label": label, "patient": f"p{patient:03}", "site": site} | folds)
    return rows


def write_datasets(raw):
    rows = write_features(raw / "features")
    tables = {
        "bags": (rows, ["patient", "site"]),
        "unknown-patients": (rows[:40], []),
        "provided-folds": (rows[:58], ["patient", "fold_0", "fold_1", "fold_2"]),
    }
    for name, (kept, columns) in tables.items():
        with (raw / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["slide_id", "label", *columns], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(kept)
        ingest_features(raw / "features", f"data/{name}", labels=raw / f"{name}.csv", synthetic=True)
    images = write_synthetic_images(raw / "tiles", images=40)
    ingest_images(images.source, "data/images", labels=images.labels, synthetic=True)


def interrupt_the_third_trial(update):
    if update.trial and update.trial.number == 2 and update.trial.state == "running":
        raise InterruptedError


def write_study(name, space):
    """Returns what this release makes of it, for later ones to match."""
    search(space, f"data/{name}", f"runs/{name}", parallel=1, cpus=1)
    with suppress(InterruptedError):
        unfinished = f"runs/{name}-unfinished"
        search(space, f"data/{name}", unfinished, parallel=1, cpus=1, on_update=interrupt_the_third_trial)
    export(f"runs/{name}", f"{name}.yaml")
    rerun(f"{name}.yaml", f"final/{name}", seeds=1, parallel=1, cpus=1)
    predictions = predict(f"final/{name}", f"data/{name}")[:8]
    return {"space": space, "status": status(f"runs/{name}").as_json(), "predictions": predictions}


def main(folder):
    Path(folder).mkdir()
    with chdir(folder), ray_session():
        write_datasets(Path("raw"))
        expected = {name: write_study(name, space) for name, space in SPACES.items()}
        Path("expected.json").write_text(json.dumps(expected))
        # MLflow's store is a view that a search rebuilds, and logs name the machine.
        for unwanted in ("raw", "runs/mlflow-artifacts"):
            shutil.rmtree(unwanted)
        for pattern in ("runs/*mlflow.db*", "**/*.log", "**/.lock"):
            for path in list(Path().glob(pattern)):
                path.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
