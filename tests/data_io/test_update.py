import os
import shutil
import signal
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image
from study import Study

from histotune.data_io.dataset import Dataset
from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features, ingest_images
from histotune.data_io.update import update


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path, 30)


def files_of(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def value(dataset, slide, column):
    return dataset.column(f"table.{column}")[dataset.ids.index(slide)]


def assert_as_if_ingested(dataset, study, **options):
    fresh = ingest_features(
        study.features, study.data.with_name(f"fresh-{dataset.version}"), labels=study.table, **options
    )
    dataset.verify()
    assert dataset.fingerprint == fresh.fingerprint
    assert dataset.summary()["targets"] == fresh.summary()["targets"]


def test_every_column_is_kept_and_each_target_has_its_own_patients(study):
    dataset = study.ingest()
    summary = dataset.summary()
    assert (summary["target"], list(summary["targets"])) == (None, ["hospital", "msi", "grade"])
    assert summary["other_columns"] == ["age", "remark"]
    assert summary["targets"]["msi"]["classes"]["MSI"] == {
        "items": 8,
        "patients": 6,
        "bag_size": {"least": 4, "median": 4.5, "most": 6},
    }
    assert summary["targets"]["grade"]["missing"]["patients"] == 5
    graded = dataset.for_target("Grade")
    assert graded.ids == list(study.table.dropna().slide)
    np.testing.assert_array_equal(graded.array(0), np.load(study.features / f"{graded.ids[0]}.npy"))
    assert dataset.for_target("hospital", ["clinic b", "Clinic A"]).classes == ("Clinic B", "Clinic A")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (None, "--target: hospital, msi, grade"),
        ("grde", "--target: grade"),
        ("age", "measurement"),
        ("remark", "not classes"),
    ],
)
def test_a_column_that_is_no_target_is_refused(study, target, message):
    with pytest.raises(InputError, match=message):
        study.ingest().for_target(target)


def test_rows_that_disagree_matter_only_for_that_target(study):
    study.table = pd.concat([study.table, study.table[2:3].assign(grade="low")])
    dataset = study.ingest()
    assert len(dataset.for_target("msi")) == 40
    with pytest.raises(InputError, match="s0001-0 has more than one grade: high, low"):
        dataset.for_target("grade")


def test_a_correction_leaves_the_stored_files_and_the_earlier_version(study):
    first, before = study.ingest(label_column="msi"), files_of(study.data)
    study.table.loc[study.table.patient == "P0001", ["msi", "grade"]] = "MSI", None
    revision = update(study.data, labels=study.save_table())
    assert list(map(str, revision.changes)) == [
        "s0001-0: msi was MSS and is now MSI",
        "s0001-0: grade was high and is now nothing",
    ]
    assert before.items() <= files_of(study.data).items()
    assert_as_if_ingested(revision.dataset, study, label_column="msi")
    assert Dataset(f"{study.data}@1").fingerprint == first.fingerprint != Dataset(study.data).fingerprint
    assert value(Dataset(study.data, 1), "s0001-0", "msi") == "MSS"


def test_a_table_of_a_few_patients_and_columns_leaves_the_rest(study):
    study.ingest(label_column="msi")
    given = pd.DataFrame({"MSI": ["MSI"], "ebv": ["positive"]}, index=pd.Index(["P0003"], name="patient"))
    dataset = update(study.data, labels=given).dataset
    study.table.loc[study.table.patient == "P0003", ["msi", "ebv"]] = "MSI", "positive"
    assert_as_if_ingested(dataset, study, label_column="msi")
    assert [value(dataset, slide, "ebv") for slide in ("s0003-0", "s0003-1", "s0004-0")] == ["positive"] * 2 + [None]


@pytest.mark.parametrize("options", [{}, {"bag_per_patient": True}])
def test_additions_and_removals_give_what_a_new_ingest_gives(study, options):
    options = options | {"label_column": "msi"}
    study.ingest(**options)
    study.enrol(10)
    np.save(study.features / "s0001-1.npy", np.ones((3, 8), np.float16))
    study.table = pd.concat([study.table, study.table[2:3].assign(slide="s0001-1")])
    assert_as_if_ingested(update(study.data, add=study.features, labels=study.table).dataset, study, **options)
    assert (study.data / "data-2.arrow").stat().st_size < (study.data / "data.arrow").stat().st_size / 2
    study.table = study.table[(study.table.patient != "P0003") & (study.table.slide != "s0006-1")]
    assert_as_if_ingested(update(study.data, remove="P0003, s0006-1").dataset, study, **options)
    Dataset(study.data, 2).verify()


def test_slides_that_come_later_find_their_rows_in_the_stored_table(study, tmp_path):
    late = tmp_path / "late"
    late.mkdir()
    for file in study.features.glob("s002*"):
        shutil.move(file, late)
    study.ingest()
    dataset = update(study.data, add=late).dataset
    shutil.copytree(late, study.features, dirs_exist_ok=True)
    assert_as_if_ingested(dataset, study)
    assert dataset.skipped == ()


def test_a_patients_further_slide_gets_that_patients_row(shop):
    shop.bags("TCGA-AA-0001-01Z-00-DX1", "TCGA-BB-0002-01Z-00-DX1")
    dataset = shop.ingest("patient,msi\nTCGA-AA-0001,MSI\nTCGA-BB-0002,MSS\n")
    shop.bags("TCGA-AA-0001-01Z-00-DX2")
    added = update(dataset, add=shop.source).dataset
    assert (added.column("label"), added.column("site")) == (["MSI", "MSI", "MSS"], ["AA", "AA", "BB"])


def test_images_are_added_by_their_folders_and_keep_their_sides(shop, tmp_path):
    def draw(*paths):
        for path in paths:
            (file := tmp_path / f"{path}.png").parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((shop.bag(8, 8) * 50).astype(np.uint8)).save(file)

    draw("first/train/a/1", "first/train/b/2", "first/test/a/3", "more/test/b/4")
    ingest_images(tmp_path / "first", tmp_path / "data", max_side=4)
    update(tmp_path / "data", labels=pd.DataFrame({"image": ["1"], "hospital": ["North"]}))
    with pytest.raises(InputError, match="The folder more is no class"):
        update(tmp_path / "data", add=shutil.copytree(tmp_path / "more", tmp_path / "above/more").parent)
    dataset = update(tmp_path / "data", add=tmp_path / "more").dataset
    assert (dataset.column("label"), dataset.folds[0].test.tolist()) == (list("abab"), [2, 3])
    assert dataset.array(3).shape == (4, 4, 1)


def test_a_row_that_names_a_slide_is_about_that_slide_also_after_a_table_of_patients(study):
    study.ingest(label_column="msi")
    update(study.data, labels=pd.DataFrame({"patient": ["P0004"], "msi": ["MSI"]}))
    revision = update(study.data, labels=pd.DataFrame({"slide": ["s0003-1"], "patient": ["P0003"], "grade": ["low"]}))
    assert list(map(str, revision.changes)) == ["s0003-1: grade was high and is now low"]


def test_a_clinical_table_holds_for_its_patients_further_slides(study):
    slides, clinical = study.table[["slide", "patient"]], study.table.drop(columns="slide").drop_duplicates()
    ingest_features(study.features, study.data, labels=[slides[slides.patient != "P0003"][1:], clinical])
    assert len(update(study.data, labels=[slides[2:3], clinical[1:2].assign(msi="MSI")]).changes) == 1
    assert len(update(study.data, labels=[slides[2:4], clinical[1:2]]).changes) == 1
    study.table.loc[study.table.slide == "s0002-0", ["patient", "msi", "grade", "hospital"]] = (
        "P0005",
        "MSI",
        "high",
        "Clinic C",
    )
    dataset = update(study.data, labels=study.table[["slide", "patient"]], add=study.features).dataset
    for column in ("msi", "hospital"):
        assert dataset.column(f"table.{column}") == list(study.table[column])
    assert (dataset.column("site"), dataset.skipped) == (list(study.table.hospital), ())
    assert update(study.data, labels=study.table[["slide", "patient"]]).changes == []


def test_joined_slides_keep_their_own_values_and_their_features_under_another_patient_id(study):
    study.table.loc[1, "grade"] = "high"
    study.table.loc[0, "grade"] = "low"
    bag = study.ingest(label_column="msi", bag_per_patient=True).array(1).copy()
    given = pd.DataFrame(
        {"slide": ["s0000-0", "s0001-0"], "patient": ["P0000", "P0901"], "grade": "high", "msi": [None, "MSS"]}
    )
    (dataset := update(study.data, labels=given).dataset).verify()
    np.testing.assert_array_equal(dataset.array(dataset.ids.index("P0901")), bag)
    assert (value(dataset, "P0000", "grade"), dataset.column("label")[0], dataset.shapes[0, 0]) == ("high", "MSI", 8)


def test_one_stated_hospital_leaves_those_of_the_barcodes(shop):
    shop.bags("TCGA-AA-0001-01Z", "TCGA-BB-0002-01Z")
    dataset = shop.ingest("patient,msi\nTCGA-AA-0001,MSI\nTCGA-BB-0002,MSS\n")
    corrected = update(dataset, labels=pd.DataFrame({"patient": ["TCGA-AA-0001"], "site": ["CC"]})).dataset
    assert corrected.column("site") == ["CC", "BB"]


def test_a_corrected_patient_is_not_overruled_by_the_stored_pattern(study):
    ingest_features(study.features, study.data, labels=study.table[["slide", "msi"]], patient_pattern=r"s\d+")
    given = pd.DataFrame({"slide": ["s0001-0"], "patient": ["s0002"]})
    with pytest.raises(InputError, match="--patient-column"):
        update(study.data, labels=given)
    assert update(study.data, labels=given, patient_column="patient").dataset.patients[2] == "s0002"


def test_patients_can_be_named_afterwards(study):
    table = study.table.rename(columns={"patient": "MRN"})
    assert not ingest_features(study.features, study.data, labels=table).has_patients
    assert set(update(study.data, labels=table, patient_column="MRN").dataset.patients) == set(table.MRN)


def test_what_changes_nothing_writes_nothing(study):
    study.ingest()
    before = files_of(study.data)
    for file in study.features.iterdir():
        file.touch()
    assert study.ingest().version == 1
    assert update(study.data, labels=study.save_table(), add=study.features).changes == []
    assert update(study.data, labels=study.table.assign(msi=study.table.msi.str.lower())).changes == []
    assert files_of(study.data) == before


def test_an_ingest_of_other_input_is_pointed_to_update(study):
    study.ingest()
    original = study.table.copy()
    study.table.loc[2, "msi"] = "MSI"
    with pytest.raises(InputError, match=r"(?s)s0001-0: msi was MSS and is now MSI.*histotune update"):
        study.ingest()
    update(study.data, labels=study.table)
    assert study.ingest().version == 2
    study.table = original
    assert study.ingest().version == 2
    np.save(study.features / "s0001-0.npy", np.ones((3, 8), np.float32))
    with pytest.raises(InputError, match="does not hold this s0001-0"):
        study.ingest()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s0001-0", np.ones((3, 8), np.float32), "the id of a stored item"),
        ("new", np.ones((3, 9), np.float32), "width 9, against 8 in the dataset"),
        ("new", "s0002-0", "same content as the stored s0002-0"),
    ],
)
def test_a_file_that_does_not_belong_is_refused_and_changes_nothing(study, name, content, message):
    study.ingest()
    before = files_of(study.data)
    np.save(
        study.features / f"{name}.npy",
        np.load(study.features / f"{content}.npy") if isinstance(content, str) else content,
    )
    with pytest.raises(InputError, match=message):
        update(study.data, add=study.features, labels=pd.DataFrame({"slide": [name], "patient": ["P0001"]}))
    assert files_of(study.data) == before


def test_a_slide_that_is_removed_and_added_at_once_is_replaced(study):
    study.ingest()
    np.save(study.features / "s0001-0.npy", np.ones((3, 8), np.float32))
    revision = update(study.data, add=study.features, remove=["s0001-0", "s0002-0"])
    assert [(change.id, change.what) for change in revision.changes] == [
        ("s0002-0", "removed"),
        ("s0001-0", "replaced"),
    ]
    assert (revision.dataset.array(2) == 1).all()
    assert not (Dataset(study.data, 1).array(2) == 1).any()


def test_one_update_runs_at_a_time(study):
    study.ingest()
    with FileLock(study.data / ".update.lock"), pytest.raises(InputError, match="Another command"):
        update(study.data, remove="P0001")


def test_other_slides_in_a_shared_folder_get_one_line(study):
    (other := study.features / "other study").mkdir()
    for number in range(200):
        for suffix in ("npy", "pt"):
            (other / f"x{number}.{suffix}").write_bytes(b"never read")
    notes = [note for note in study.ingest().summary()["notes"] if "x0" in note]
    assert notes == [
        "The folder also holds 200 other slides that the table does not name, such as x0. All are in left-out.csv."
    ]
    assert len(pd.read_csv(study.data / "left-out.csv")) == 200


def test_a_dataframe_serves_as_a_long_table_and_as_splits(tmp_path):
    instances = pd.DataFrame(
        {"bag_id": np.repeat(["a", "b", "c"], 2), "label": [0, 0, 1, 1, 0, 0], "f1": np.arange(6) / 3}
    )
    splits = pd.DataFrame({"split": ["train", "train", "test"]}, index=list("abc"))
    dataset = ingest_features(instances, tmp_path / "data", splits=splits)
    assert (dataset.labels.tolist(), dataset.folds[0].test.tolist()) == ([0, 1, 0], [2])
    np.testing.assert_allclose(dataset.array(1)[:, 0], [2 / 3, 1])


def run_until_killed(work, calls):
    """In a child that dies before its `calls`-th call of the operating system. Returns whether it did."""

    def count(_frame, event, function):
        nonlocal calls
        is_of_a_file = event == "c_call" and not isinstance(function.__self__, str)
        if is_of_a_file and function.__name__ in ("write", "fsync", "replace", "mkdir", "unlink", "rmdir", "close"):
            calls -= 1
            if calls < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            sys.setprofile(count)
            work()
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def test_a_kill_at_any_moment_leaves_the_old_version_or_the_new(tmp_path):
    study = Study(tmp_path, 4)
    old = study.ingest(label_column="msi").fingerprint
    study.enrol(2)
    study.table.loc[2, "msi"] = "MSI"
    table, seen = study.save_table(), []

    def work():
        return update(tmp_path / "copy", add=study.features, labels=table).dataset

    shutil.copytree(study.data, tmp_path / "copy")
    new, was_killed = work().fingerprint, True
    while was_killed:
        shutil.rmtree(tmp_path / "copy")
        shutil.copytree(study.data, tmp_path / "copy")
        was_killed = run_until_killed(work, len(seen))
        (left := Dataset(tmp_path / "copy")).verify()
        seen.append(left.fingerprint)
        (repeated := work()).verify()
        assert (repeated.version, repeated.fingerprint) == (2, new)
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert min(seen.count(old), seen.count(new)) > 2
