import numpy as np
import pytest

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_features
from histotune.search.planning.plan import make_plan
from histotune.spaces import load_space


def positive_of(tmp_path, common, rare, space=None, **options):
    for number in range(16):
        folder = tmp_path / "features" / str(number)
        folder.mkdir(parents=True)
        np.save(folder / f"slide{number}.npy", np.full((2, 4), number, np.float32))
    rows = (f"slide{number},p{number},{rare if number < 5 else common}\n" for number in range(16))
    (tmp_path / "labels.csv").write_text("slide_id,patient,label\n" + "".join(rows))
    dataset = ingest_features(tmp_path / "features", tmp_path / "data", labels=tmp_path / "labels.csv", **options)
    return make_plan(load_space(space or {}), dataset).terms.positive


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("0", "1"),
        ("Negative", "Positive"),
        ("wildtype", "mutant"),
        ("IDH wild-type", "IDH mutant"),
        ("nonMSIH", "MSIH"),
        ("HER2-", "HER2+"),
        ("no", "yes"),
        ("benign", "non-benign"),
        ("-1", "1"),
        ("normal", "tumour"),
    ],
)
def test_of_a_known_pair_it_is_the_obvious_one_even_where_that_is_common(tmp_path, negative, positive):
    assert positive_of(tmp_path, common=positive, rare=negative) == positive


@pytest.mark.parametrize(("common", "rare"), [("LUAD", "LUSC"), ("LUSC", "LUAD")])
def test_otherwise_it_is_the_rarer(tmp_path, common, rare):
    assert positive_of(tmp_path, common, rare) == rare


@pytest.mark.parametrize("classes", [["mutant", "wildtype"], ["wildtype", "mutant"]])
def test_the_second_of_the_given_classes_comes_before_that(tmp_path, classes):
    assert positive_of(tmp_path, "wildtype", "mutant", classes=classes) == classes[1]


def test_a_named_class_comes_first_and_may_be_a_number(tmp_path):
    assert positive_of(tmp_path, "0", "1", {"positive": 0}, classes=["0", "1"]) == "0"


def test_a_name_that_is_no_class_is_refused(tmp_path):
    with pytest.raises(InputError, match="It has LUAD and LUSC"):
        positive_of(tmp_path, "LUAD", "LUSC", {"positive": "LUADD"})
