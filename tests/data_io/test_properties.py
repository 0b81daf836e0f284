import contextlib
import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from histotune.data_io.bag_files import as_bag
from histotune.data_io.errors import InputError
from histotune.data_io.sources import BadFileError

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
ids = st.from_regex(r"[0-9a-eé]([0-9a-eé_. -]{0,5}[0-9a-eé])?", fullmatch=True)
labels = st.sampled_from(["None", "0", "grade 1, low", "a;b", 'the "other"', "it's"])


@seeded
@given(
    cohort=st.dictionaries(ids, labels, min_size=2, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    suffix=st.sampled_from(["", ".svs", ".h5"]),
    random=st.randoms(),
)
def test_every_item_gets_its_own_label_however_the_table_is_saved(
    new_shop, cohort, delimiter, encoding, quoting, suffix, random
):
    shop = new_shop()
    shop.bags(*cohort)
    rows = [(label, name + suffix) for name, label in cohort.items()]
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("Label", "SLIDE_ID"), *rows])
    dataset = shop.ingest(text.getvalue().encode(encoding))
    assert dict(zip(dataset.ids, dataset.items["label"].to_pylist(), strict=True)) == cohort
    assert dataset.fingerprint == shop.ingest(shop.table([("slide_id", "label"), *cohort.items()])).fingerprint


@settings(seeded, max_examples=150)
@given(arrays(st.sampled_from(["f2", "f4"]), array_shapes(min_dims=2, max_dims=2, max_side=3)))
def test_a_bag_is_accepted_unchanged_exactly_if_it_is_finite(bag):
    accepted = None
    with contextlib.suppress(BadFileError):
        accepted = as_bag(bag).tobytes()
    assert accepted == (bag.tobytes() if np.isfinite(bag).all() else None)


@settings(seeded, max_examples=100)
@given(
    st.lists(
        st.sampled_from(
            [
                b"slide_id",
                b"label",
                b"s1",
                b"s2",
                b"split",
                b"train",
                *(bytes([b]) for b in b',,;\n\n"\0\xff '),
            ]
        )
    )
)
def test_any_table_gives_a_dataset_or_a_message(new_shop, pieces):
    shop = new_shop()
    shop.bags("s1", "s2")
    try:
        assert set(shop.ingest(b"".join(pieces)).ids) <= {"s1", "s2"}
    except InputError as error:
        assert error.problems


@seeded
@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["train", "val", "test"])), max_size=8))
def test_dropping_leaks_separates_patients_and_keeps_the_test_part(new_shop, slides):
    shop, slides = new_shop(), [(0, "train"), *slides]
    shop.bags(*(f"s{number}" for number in range(len(slides))))
    rows = [(f"s{number}", patient, "a", side) for number, (patient, side) in enumerate(slides)]
    dataset = shop.ingest(shop.table([("slide", "patient", "label", "split"), *rows]), drop_leaked=True)
    parts = [set(dataset.patients[part]) for part in vars(dataset.folds[0]).values()]
    assert sum(map(len, parts)) == len(set().union(*parts)) == len(set(dataset.patients))
    assert dataset.folds[0].test.tolist() == [n for n, (_, side) in enumerate(slides) if side == "test"]
