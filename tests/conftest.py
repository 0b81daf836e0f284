import os
from pathlib import Path

import numpy as np
import pytest
import torch

from histotune.data_io.writer import Item, write_dataset
from histotune.search.privacy import keep_private


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """Read-only datasets keep their seal's record there."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


def pytest_configure():
    keep_private()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    # Test files run side by side, and their tensors are tiny.
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets that HISTOTUNE_DATA names."""
    folder = os.environ.get("HISTOTUNE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HISTOTUNE_DATA does not name the folder of public datasets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def make_bags(tmp_path_factory):
    """Builds a small dataset of bags in which the first feature gives the class away, with noise."""

    def build(
        patients=30,
        classes=2,
        slides=1,
        signal=1.0,
        seed=0,
        site=None,
        site_signal=0,
        parts=None,
        relabel=None,
    ):
        random, items = np.random.default_rng(seed), []
        for patient in range(patients):
            label = patient % classes
            for slide in range(slides):
                bag = random.normal(size=(random.integers(3, 9), 8)).astype(np.float32)
                bag[:, label] += signal
                bag[:, patient % 8] += site_signal
                items.append(
                    Item(
                        id=f"slide-{seed}-{patient:03}-{slide}",
                        patient=f"patient-{seed}-{patient:03}",
                        label="ABCDEF"[relabel(patient, label) if relabel else label],
                        array=bag,
                        site=site and site(patient),
                        parts=parts(patient) if parts else (),
                    )
                )
        return write_dataset(tmp_path_factory.mktemp("bags") / "bags", "bags", items)

    return build


@pytest.fixture(scope="session")
def bags(make_bags):
    return make_bags()


@pytest.fixture
def space():
    """A space whose trials take a fraction of a second, and differ."""
    return {
        "trials": 6,
        "evaluation": {"splits": 4},
        "model": {"query": "linear"},
        "training": {"epochs": 2, "precision": "float32", "learning_rate": {"log_uniform": [1e-4, 1e-1]}},
    }
