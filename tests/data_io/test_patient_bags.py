import numpy as np
import pytest

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features
from histotune.data_io.inputs import open_inputs


def ingest(folder, labels):
    (folder / "features").mkdir()
    for value, name in enumerate("abc"):
        np.save(folder / "features" / name, np.full((2, 3), value, dtype=np.float32))
    (folder / "labels.csv").write_text("slide_id,patient,label\na,p1,{}\nb,p2,{}\nc,p1,{}\n".format(*labels))
    return ingest_features(folder / "features", folder / "out", labels=folder / "labels.csv", bag_per_patient=True)


def test_a_patients_slides_become_one_bag(tmp_path):
    dataset = ingest(tmp_path, "xyx")
    assert dataset.ids == ["p1", "p2"]
    assert list(dataset.array(0)[:, 0]) == [0, 0, 2, 2]


def test_a_patient_with_two_labels_is_named(tmp_path):
    with pytest.raises(InputError, match="p1"):
        ingest(tmp_path, "xyy")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("names", "pattern", "patient"),
    [(("TCGA-AA-0001-01Z-00-DX1", "TCGA-AA-0001-01Z-00-DX2"), None, "TCGA-AA-0001"), (("p7_a", "p7_b"), r"p\d+", "p7")],
)
def test_files_to_predict_are_joined_by_barcode_or_pattern_and_never_by_guess(tmp_path, names, pattern, patient):
    for value, name in enumerate(names):
        np.save(tmp_path / name, np.full((2, 3), value, np.float32))
    with open_inputs(tmp_path, "bags", bag_per_patient=True, patient_pattern=pattern) as inputs:
        assert (inputs.ids, inputs.shapes[:, 0].tolist()) == ([patient], [4])
        assert inputs.provenance["bag_per_patient"]
    np.save(tmp_path / "other", np.full((2, 3), 9, np.float32))
    with pytest.raises(InputError, match="--patient-pattern"), open_inputs(tmp_path, "bags", bag_per_patient=True):
        pass
