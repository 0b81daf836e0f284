import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score

from histotune.data_io.ingest import ingest_features, ingest_images
from histotune.data_io.synthetic import write_synthetic_features, write_synthetic_images


@pytest.mark.parametrize(
    ("write", "ingest"),
    [(write_synthetic_features, ingest_features), (write_synthetic_images, ingest_images)],
)
def test_the_signal_is_learnable_but_not_perfect(tmp_path, write, ingest):
    files = write(tmp_path / "files")
    dataset = ingest(files.source, tmp_path / "data", labels=files.labels, synthetic=True)
    width = dataset.shapes[0, -1]
    means = np.array([dataset.array(item).reshape(-1, width).mean(axis=0) for item in range(len(dataset))])
    scores = cross_val_score(LogisticRegression(), means, dataset.labels, groups=dataset.patients, cv=GroupKFold())
    assert 0.75 < scores.mean() < 0.98
    assert "The data is synthetic." in dataset.summary()["notes"]


def test_the_seed_decides_the_cohort(tmp_path):
    def hashes(name, seed):
        files = write_synthetic_features(tmp_path / name, patients=6, classes=3, seed=seed)
        return ingest_features(files.source, tmp_path / name / "data", labels=files.labels).content_hashes

    assert hashes("a", 1) == hashes("b", 1) != hashes("c", 2)
