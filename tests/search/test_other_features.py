"""A model takes only features that were made as its training features were."""

import h5py
import numpy as np
import pytest
from commands import search_locally
from variants import variant

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features
from histotune.search import evaluate, export, predict, rerun
from histotune.search.inference.moments import FeatureMoments

SPACE = {"trials": 1, "evaluation": {"splits": 2}, "model": {"name": "mean_pooling"}, "training": {"epochs": 1}}


def model_of(dataset, folder):
    export(search_locally(SPACE, dataset, folder / "run").path, folder / "best.yaml")
    return rerun(folder / "best.yaml", folder / "final", seeds=1, local=True, cpus=1)[0].path


def write_trident(folder, power):
    folder.mkdir(parents=True)
    random, side = np.random.default_rng(power), 256 * 40 // power
    for number in range(12):
        with h5py.File(folder / f"{power}x-{number}.h5", "w") as file:
            file["features"] = random.normal(size=(4, 8)).astype(np.float32)
            file["coords"] = side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
            file["coords"].attrs.update(
                patch_size=256, patch_size_level0=side, level0_magnification=40, target_magnification=power
            )
    return [f"{power}x-{number},p{power}-{number},{'ab'[number % 2]}\n" for number in range(12)]


def test_another_magnification_is_refused_at_ingest_and_by_the_model(tmp_path):
    folders = {power: tmp_path / f"trident/{power}x_256px_0px_overlap/features_uni_v1" for power in (20, 5)}
    labels = tmp_path / "labels.csv"
    rows = [row for power, folder in folders.items() for row in write_trident(folder, power)]
    labels.write_text("slide_id,patient,label\n" + "".join(rows))
    with pytest.raises(InputError, match="5x"):
        ingest_features(tmp_path / "trident", tmp_path / "mixed", labels=labels)
    datasets = {power: ingest_features(one, tmp_path / str(power), labels=labels) for power, one in folders.items()}
    model = model_of(datasets[20], tmp_path)
    assert len(predict(model, folders[20])) == 12
    with pytest.raises(InputError, match="another magnification: 20x"):
        predict(model, folders[5])
    with pytest.raises(InputError, match="another magnification: 20x"):
        evaluate(model, datasets[5])


@pytest.fixture(scope="module")
def stomach(real_data, tmp_path_factory):
    source = real_data / "tcga/stomach"
    out = tmp_path_factory.mktemp("stomach") / "data"
    return ingest_features(source / "features", out, labels=source / "clinical.csv", label_column="msi").for_target()


def test_every_other_hospitals_slides_pass_even_one_at_a_time(stomach):
    is_ours = stomach.sites == "BR"
    trained = FeatureMoments.of(stomach, np.flatnonzero(is_ours))
    groups = [np.flatnonzero(stomach.sites == site) for site in set(stomach.sites)]
    groups += list(np.flatnonzero(~is_ours)[:, None])
    assert len(trained.directions) == 64
    assert [items for items in groups if trained.mismatch(stomach, items)] == []


def test_an_unnamed_encoder_of_equal_width_is_refused_unless_vouched_for(stomach, tmp_path):
    # A rotation keeps all the information and every distance, as an equally good encoder might.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(stomach.feature_dim,) * 2))[0].astype(np.float32)
    other, model = variant(stomach, tmp_path / "other", lambda bag: bag @ rotation), model_of(stomach, tmp_path)
    np.save(tmp_path / "one.npy", other.array(0))
    for source in (other.path, tmp_path / "one.npy"):
        with pytest.raises(InputError, match="another encoder"):
            predict(model, source)
    assert len(predict(model, other.path, same_encoder=True)) == len(other)
