"""Nobody crosses between tuning and testing. Plans are entered in the record as a search does, without its training."""

import shutil
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from study import Study

from histotune.data_io.dataset import Dataset
from histotune.data_io.errors import InputError
from histotune.data_io.update import update
from histotune.search.planning.plan import make_plan
from histotune.search.planning.splits import searchable_items
from histotune.spaces import load_space


def planned(data, target="msi", seed=0, **evaluation):
    return make_plan(load_space({"target": target, "seed": seed, "evaluation": {"splits": 2} | evaluation}), data)


def sides(plan):
    """The patients that are tuned on, and those of the test part."""
    return tuple(set(plan.dataset.patients[part]) for part in (searchable_items(plan.folds), plan.test_items))


def searched(*arguments, **options):
    (plan := planned(*arguments, **options)).enter_in_seal_log()
    return sides(plan)


@pytest.fixture
def study(tmp_path):
    (study := Study(tmp_path, 120)).ingest()
    return study


def grow(study, patients, hospital=None, **options):
    return update(study.data, labels=study.enrol(patients, hospital), add=study.features, **options)


def test_who_is_set_aside_follows_from_the_patients_alone(study):
    sealed = sides(planned(study.data, test=0.2))[1]
    assert 15 < len(sealed) < 35
    assert sides(planned(study.data, seed=3, group_by="site", scheme="k_fold", test=0.2))[1] == sealed
    assert sides(planned(study.data, "grade", test=0.2))[1] == sealed & set(study.table.dropna().patient)
    study.table.loc[:9, "msi"] = "MSI"
    study.table["patient"] = study.table.patient.replace({min(sealed): "renamed"})
    update(study.data, labels=study.table)
    grow(study, 30)
    before = set(study.table.patient[:160])
    assert sides(planned(study.data, test=0.2))[1] & before == sealed - {min(sealed)} | {"renamed"}


def test_a_cohort_that_becomes_large_enough_seals_only_patients_who_are_new(study):
    tuned, test = searched(study.data, "grade")
    assert (len(tuned), test) == (102, set())
    grow(study, 220)
    tuned, test = searched(study.data, "grade")
    assert (len(tuned), test) == (291, set())
    grow(study, 30)
    plan = planned(study.data, "grade")
    assert (len(plan.test_items), "too few to score yet" in plan.notes[0]) == (0, True)
    plan.enter_in_seal_log()
    grow(study, 200)
    later, test = searched(study.data, "grade")
    assert test > set(plan.dataset.patients) - sides(plan)[0]
    assert tuned <= later
    assert searched(study.data, "msi")[1] == set()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (0.2, "none", "would tune on"),
        (0.2, 0.1, "would tune on"),
        (0.2, 0.3, "would test on"),
        ("none", 0.2, "would test on"),
    ],
)
def test_a_search_that_would_break_the_seal_is_refused_with_a_remedy(study, first, second, message):
    before = searched(study.data, test=first)
    with pytest.raises(InputError, match=f"{message}.*Set evaluation.test to auto"):
        planned(study.data, test=second)
    assert searched(study.data, test="auto") == before
    assert searched(study.data, "grade", test=second) != before


def test_of_two_searches_that_start_together_one_gives_way(study):
    sealing, open_handed = planned(study.data, test=0.2), planned(study.data, test="none")
    sealing.enter_in_seal_log()
    with pytest.raises(InputError, match="has just begun"):
        open_handed.enter_in_seal_log()
    assert searched(study.data) == sides(sealing)


def test_test_hospitals_are_the_test_part_of_every_target(study):
    _, sealed = searched(study.data, test=0.2)
    grow(study, 30, "New Hospital", test_sites="new hospital")
    new = set(study.table.patient[study.table.hospital == "New Hospital"])
    tuned, test = searched(study.data)
    assert test == new
    assert not tuned & (new | sealed)
    assert searched(study.data, "grade")[1] == new & set(study.table.dropna().patient)
    with pytest.raises(InputError, match=r"Nowhere, and no item is from there\. Give --test-sites some of Clinic A"):
        update(study.data, test_sites="Nowhere")
    with pytest.raises(InputError, match="New Hospital, and no item"):
        update(study.data, labels=study.table.replace("New Hospital", "Renamed"))


def test_a_hospital_that_was_tuned_on_cannot_be_the_test_part(study):
    searched(study.data)
    update(study.data, test_sites="Clinic A")
    with pytest.raises(InputError, match="tuned on all of the test part"):
        planned(study.data)
    assert searched(study.data, test="none")[1] == set()


def test_new_provided_splits_cannot_swap_the_sides(study):
    def with_test_part(start):
        is_test = study.table.patient.str[1:].astype(int).between(start, start + 29)
        side = np.where(is_test, "test", np.where(study.table.hospital == "Clinic A", "val", "train"))
        update(study.data, splits=pd.DataFrame({"slide": study.table.slide, "split": side}))

    with_test_part(0)
    _, test = searched(study.data, splits=None)
    with_test_part(15)
    with pytest.raises(InputError, match="30 patients"):
        planned(study.data, splits=None)
    assert searched(study.data, scheme="repeated_holdout")[1] == {patient for patient in test if patient >= "P0015"}


def test_a_read_only_dataset_keeps_its_record_with_the_user(study, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    study.data.chmod(0o555)
    files, before = sorted(study.data.iterdir()), searched(study.data, test=0.2)
    assert sorted(study.data.iterdir()) == files
    assert searched(shutil.copytree(study.data, tmp_path / "mounted elsewhere")) == before
    with pytest.raises(InputError, match="would tune on"):
        planned(study.data, test="none")


def change_at_random(study, random):
    table = study.table
    one, other = random.choice(table.patient.unique(), 2, replace=False)
    match random.choice(["label", "rename", "merge", "move slide", "hospital", "add", "remove", "test sites"]):
        case "label":
            chosen = table.patient.isin(random.choice(table.patient, 6))
            table.loc[chosen, ["msi", "grade"]] = random.choice(["MSI", "MSS", None]), random.choice(["low", None])
        case "rename":
            table.loc[table.patient == one, "patient"] = f"{one}r"
        case "merge" | "move slide" as kind:
            rows = table.index[table.patient == one][: None if kind == "merge" else 1]
            table.loc[rows, ["patient", "hospital"]] = other, table.hospital[table.patient == other].iloc[0]
        case "hospital":
            table.loc[table.patient == one, "hospital"] = random.choice(table.hospital)
        case "add":
            study.enrol(int(random.choice([1, 20, 120])), random.choice([None, "Late"]))
        case "remove":
            update(study.data, remove=[one])
            # Half of them come back, under another id.
            table.loc[table.patient == one, "patient"] = f"{one}b"
            study.table = table if random.random() < 0.5 else table[table.patient != f"{one}b"].copy()
        case "test sites":
            update(study.data, test_sites=random.choice(["", random.choice(table.hospital)]))
    update(study.data, labels=study.table, add=study.features)


@pytest.mark.parametrize("seed", range(8))
def test_no_patient_ever_crosses_the_seal(seed, tmp_path):
    random, outcomes = np.random.default_rng(seed), Counter()
    (study := Study(tmp_path, int(random.choice([60, 330])))).ingest()
    tuned, tested = defaultdict(set), defaultdict(set)
    for _ in range(16):
        change_at_random(study, random)
        target = str(random.choice(["msi", "grade"]))
        evaluation = {
            "test": ["auto", "auto", "auto", "none", 0.1, 0.2, 0.2, 0.3][random.integers(8)],
            "group_by": str(random.choice(["patient", "site"])),
            "scheme": "k_fold",
        }
        try:
            plan = planned(study.data, target, int(random.integers(9)), **evaluation)
        except InputError:
            outcomes["refused"] += 1
            continue
        plan.enter_in_seal_log()
        # A person is whoever the table now says has that slide.
        patient_of = dict(zip(study.table.slide, study.table.patient, strict=True))
        now_tuned, now_tested = (
            {plan.dataset.ids[item] for item in part} for part in (searchable_items(plan.folds), plan.test_items)
        )
        for these, those in ((now_tuned, tested[target] | now_tested), (now_tested, tuned[target])):
            assert not {patient_of[slide] for slide in these} & {patient_of.get(slide) for slide in those}
        tuned[target] |= now_tuned
        tested[target] |= now_tested
        outcomes["searched"] += 1
    assert outcomes["searched"] >= 5
    assert Dataset(study.data).version > 8
