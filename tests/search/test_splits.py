from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histotune.data_io.errors import InputError
from histotune.data_io.writer import Item, write_dataset
from histotune.search.planning.plan import make_plan
from histotune.search.planning.splits import folds_hash, split_pool
from histotune.spaces import load_space
from histotune.spaces.settings import Evaluation


def folds_of(dataset, **evaluation):
    return make_plan(load_space({"evaluation": evaluation}), dataset).folds


class Labels(SimpleNamespace):
    """As much of a dataset as splitting reads."""

    def __len__(self):
        return len(self.labels)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    class_sizes=st.lists(st.integers(14, 60), min_size=2, max_size=4),
    validation=st.sampled_from([0.1, 0.2, 0.3, 0.5]),
    seed=st.integers(0, 1000),
)
def test_splits_are_grouped_and_stratified(class_sizes, validation, seed):
    classes = np.repeat(np.arange(len(class_sizes)), class_sizes)
    patients = np.repeat(np.arange(len(classes)), np.random.default_rng(seed).integers(1, 4, len(classes)))
    dataset = Labels(
        labels=classes[patients], patients=patients.astype(str), classes="ABCD"[: len(class_sizes)], folds=()
    )
    pool, sealed = np.flatnonzero(patients > 2), np.flatnonzero(patients <= 2)
    folds = split_pool(dataset, pool, sealed, Evaluation(splits=12, validation=validation), seed)
    assert len(folds) == 12
    for fold in folds:
        sides = [np.unique(patients[part]) for part in (fold.train, fold.validation, fold.test)]
        assert sorted(np.concatenate(sides)) == list(range(len(classes)))
        train, held_out = (np.bincount(classes[side]) for side in sides[:2])
        assert np.abs(held_out - validation * (train + held_out)).max() < 1
        np.testing.assert_array_equal(fold.test, folds[0].test)


def test_splits_follow_from_the_seed_alone(bags):
    hashes = [folds_hash(make_plan(load_space({"seed": seed}), bags).folds) for seed in (0, 0, 1)]
    assert hashes[0] == hashes[1] != hashes[2]
    assert len({fold.validation.tobytes() for fold in folds_of(bags)}) == 32


def test_k_fold_holds_every_item_out_once(bags):
    held_out = np.concatenate([fold.validation for fold in folds_of(bags, scheme="k_fold", splits=7)])
    assert sorted(held_out) == list(range(len(bags)))


@pytest.mark.parametrize(("patients", "sealed"), [(299, 0), (300, 60)])
def test_a_test_part_is_sealed_where_it_holds_30_of_the_rarest_class(make_bags, patients, sealed):
    assert len(folds_of(make_bags(patients))[0].test) == sealed


@pytest.mark.parametrize("test", ["auto", "none"])
def test_a_datasets_own_test_part_stays_out_of_the_search(make_bags, test):
    dataset = make_bags(parts=lambda patient: ("test" if patient >= 24 else "train",))
    for fold in folds_of(dataset, test=test):
        assert list(fold.test) == list(range(24, 30))
        assert max(*fold.train, *fold.validation) < 24


def test_a_provided_fold_without_validation_gets_it_from_its_training_patients(make_bags):
    dataset = make_bags(parts=lambda patient: tuple("test" if patient // 10 == k else "train" for k in range(3)))
    for fold, provided in zip(folds_of(dataset), dataset.folds, strict=True):
        assert len(fold.validation) == 4
        assert sorted([*fold.train, *fold.validation]) == list(provided.train)


def test_sites_can_be_held_out(make_bags):
    dataset = make_bags(60, site=lambda patient: f"site-{patient % 12}")
    for fold in folds_of(dataset, group_by="site", splits=7):
        assert len(fold.validation)
        assert not set(dataset.sites[fold.train]) & set(dataset.sites[fold.validation])


def test_a_class_that_is_too_small_is_named(make_bags):
    dataset = make_bags(relabel=lambda patient, label: 2 if patient < 3 else label)
    with pytest.raises(InputError, match=r"'C' has 3 .* --classes"):
        folds_of(dataset)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"evaluation": {"group_by": "site"}}, "--site-column"),
        ({"evaluation": {"scheme": "provided"}}, "--splits"),
        ({"task": "multiscale"}, "trains on images"),
    ],
)
def test_a_space_that_does_not_fit_the_dataset_is_refused(bags, space, message):
    with pytest.raises(InputError, match=message):
        make_plan(load_space(space), bags)


def test_another_seed_seals_the_same_patients(make_bags):
    dataset = make_bags(300)
    first, second = (make_plan(load_space({"seed": seed}), dataset).folds[0] for seed in (0, 1))
    assert len(first.test)
    np.testing.assert_array_equal(first.test, second.test)


def test_a_test_part_that_all_provided_folds_share_is_never_searched(make_bags):
    dataset = make_bags(parts=lambda patient: ("test" if patient >= 24 else "train",) * 2)
    (fold,) = folds_of(dataset, scheme="repeated_holdout", splits=1, test="none")
    assert list(fold.test) == list(range(24, 30))


def test_an_objective_that_no_split_defines_is_refused_before_training(make_bags):
    dataset = make_bags(40, site=lambda patient: str(patient % 4))
    space = {"objective": "auc", "evaluation": {"scheme": "k_fold", "splits": 4, "group_by": "site"}}
    with pytest.raises(InputError, match="auc is undefined"):
        make_plan(load_space(space), dataset)


def test_a_test_patients_dropped_slide_stays_out_when_provided_folds_are_split_again(make_bags):
    first_slides = iter([True, False] * 30)

    def parts(patient):
        return ("train", "train") if patient >= 6 else ("test" if next(first_slides) else None, "train")

    dataset = make_bags(slides=2, parts=parts)
    for fold in folds_of(dataset, scheme="k_fold"):
        assert len(fold.test) == 6
        assert len(fold.train) + len(fold.validation) == 2 * 24


@pytest.mark.parametrize(("images", "splits"), [(60, 5), (400, 1)])
def test_a_small_image_cohort_gets_five_folds(tmp_path, images, splits):
    pixels = np.random.default_rng(0).integers(256, size=(images, 4, 4, 3), dtype=np.uint8)
    items = [Item(f"i{number}", f"p{number}", "ab"[number % 2], image) for number, image in enumerate(pixels)]
    folds = make_plan(load_space({"task": "multiscale"}), write_dataset(tmp_path / "data", "images", items)).folds
    held_out = np.concatenate([fold.validation for fold in folds])
    assert (len(folds), len(set(held_out))) == (splits, len(held_out))


@pytest.mark.parametrize(("validation", "first_block"), [(0.15, 7), (0.3, 5)])
def test_a_share_that_does_not_divide_the_cohort_still_holds_out_everyone_before_racing(
    make_bags, validation, first_block
):
    plan = make_plan(load_space({"evaluation": {"splits": 10, "validation": validation}}), make_bags(100))
    assert plan.block_ends[0] == first_block
    assert len(set(np.concatenate([fold.validation for fold in plan.folds[:first_block]]))) == 100
    assert all(abs(len(fold.validation) - 100 * validation) <= 1 for fold in plan.folds)


def test_two_held_out_patients_give_no_estimate_of_auc_and_are_refused_before_training(make_bags):
    with pytest.raises(InputError, match="too few patients to estimate"):
        folds_of(make_bags(10), splits=1)
    assert len(folds_of(make_bags(10), splits=2)) == 2
