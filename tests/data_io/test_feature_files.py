import h5py
import numpy as np
import pytest
import torch

from histotune.data_io.errors import InputError
from histotune.data_io.inputs import open_inputs

XY = np.array([[0, 0], [256, 0], [0, 512]])


def write_h5(path, attributes=None, coords_attributes=None, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes or {})
        if coords_attributes:
            file["coords"].attrs.update(coords_attributes)


def clam(shop, name, bag):
    write_h5(shop.path(f"h5_files/{name}.h5"), features=bag, coords=XY)
    write_h5(shop.path(f"patches/{name}.h5"), coords=XY)
    torch.save(torch.from_numpy(bag), shop.path(f"pt_files/{name}.pt"))


def trident(shop, name, bag):
    path = shop.path(f"20x_256px_0px_overlap/features_uni_v2/{name}.h5")
    write_h5(path, None, {"patch_size": 256, "patch_size_level0": 512}, features=bag, coords=XY)
    path.with_suffix(".h5.lock").touch()


def stamp(shop, name, bag):
    attributes = {"unit": "um", "tile_size_um": 256.0, "tile_size_px": 512, "extractor": "ctranspath"}
    write_h5(shop.path(f"cohort/{name}/{name}.h5"), attributes, feats=bag, coords=XY)


def slideflow(shop, name, bag):
    torch.save(torch.from_numpy(bag), shop.path(f"{name}.pt"))
    np.savez(shop.path(f"{name}.index.npz"), XY)


def dsmil(shop, name, bag):
    np.savetxt(shop.path(f"class/{name}.csv"), bag, delimiter=",", header="0,1,2,3", comments="")
    shop.path("class.csv").write_text("0,label\n")


def compressed_h5(shop, name, bag):
    with h5py.File(shop.path(f"{name}.h5"), "w") as file:
        file.create_dataset("features", data=bag, chunks=(1, 4), compression="gzip")


def numpy_in_pt(shop, name, bag):
    torch.save(bag, shop.path(f"{name}.pt"))


def legacy_pt(shop, name, bag):
    torch.save(torch.tensor(bag, requires_grad=True), shop.path(f"{name}.pt"), _use_new_zipfile_serialization=False)


def odd_npy(shop, name, bag):
    np.save(shop.path(f"{name}.svs.npy"), np.asfortranarray(bag.astype(">f8"))[None])


@pytest.mark.parametrize(
    "write",
    [
        clam,
        trident,
        stamp,
        slideflow,
        dsmil,
        compressed_h5,
        numpy_in_pt,
        legacy_pt,
        odd_npy,
    ],
)
def test_each_tool_gives_the_same_bags_to_ingest_and_to_predict(shop, write):
    bags = {"s1": shop.bag(), "s2": shop.bag()}
    for name, bag in bags.items():
        write(shop, name, bag)
    dataset = shop.ingest(shop.labels(*bags))
    assert dataset.ids == list(bags)
    np.testing.assert_array_equal([dataset.array(0), dataset.array(1)], list(bags.values()))
    with open_inputs(shop.source, "bags") as inputs:
        assert inputs.content_hashes == dataset.content_hashes
    assert not inputs.path.exists()


@pytest.mark.parametrize(
    ("write", "frame", "provenance"),
    [
        (clam, ("level0_pixel", "top_left", None), (None, None, None)),
        (trident, ("level0_pixel", "top_left", 512), ("uni_v2", 256, None)),
        (stamp, ("micrometre", "top_left", 256), ("ctranspath", 512, 0.5)),
        (slideflow, ("level0_pixel", "centre", None), (None, None, None)),
    ],
)
def test_coordinates_and_provenance(shop, write, frame, provenance):
    shop.bags("s1")
    write(shop, "s2", shop.bag())
    dataset = shop.ingest(shop.labels("s1", "s2"))
    placed = dataset.coordinates(1)
    assert dataset.coordinates(0) is None
    np.testing.assert_array_equal(placed.xy, XY)
    assert (placed.unit, placed.anchor, placed.patch_side) == frame
    assert [dataset.provenance[key] for key in ("encoder", "patch_size", "mpp")] == list(provenance)


def test_a_mixed_cohort_is_widened_and_keeps_its_hashes(shop):
    half, full = shop.bag(dtype="float16"), shop.bag() * 1e6
    np.save(shop.path("s1.npy"), half)
    np.save(shop.path("s2.npy"), full)
    dataset = shop.ingest(shop.labels("s1", "s2"))
    dataset.verify()
    np.testing.assert_array_equal([dataset.array(0), dataset.array(1)], [half, full])
    with open_inputs(shop.path("s1.npy"), "bags") as alone:
        assert alone.array(0).dtype == np.float16
        assert alone.content_hashes == dataset.content_hashes[:1]


def test_bags_of_one_and_of_200_000_instances(shop):
    write_h5(shop.path("s1.h5"), features=shop.bag()[0])
    np.save(shop.path("s2.npy"), shop.bag(200_000))
    assert shop.ingest(shop.labels("s1", "s2")).shapes.tolist() == [[1, 4], [200_000, 4]]


def test_bad_files_are_listed_together_or_skipped(shop):
    shop.bags("good1", "good2", "truncated")
    np.save(shop.path("a_wide.npy"), shop.bag(width=5))
    np.save(shop.path("nan.npy"), np.vstack([shop.bag(), [0, 0, np.nan, 0]]))
    np.save(shop.path("infinite.npy"), np.vstack([shop.bag(), [0, -np.inf, 0, 0]]).astype("float16"))
    shop.path("truncated.npy").write_bytes(shop.path("truncated.npy").read_bytes()[:-4])
    shop.path("replica.npy").write_bytes(shop.path("good1.npy").read_bytes())
    write_h5(shop.path("empty.h5"), features=np.zeros(0))
    write_h5(shop.path("patches.h5"), coords=XY)
    with h5py.File(shop.path("hollow.h5"), "w") as file:
        file.create_dataset("features", (10**11, 4), "f4", chunks=(16, 4))
    faults = {"a_wide": "width 5", "nan": "NaN", "infinite": "infinity", "truncated": "truncated"}
    faults |= {
        "replica": "good1.npy",
        "empty": "empty bag",
        "patches": "coordinates only",
        "hollow": "declares",
    }
    labels = shop.labels("good1", "good2", *faults)
    lines = shop.refusal(labels).splitlines()[1:]
    assert len(lines) == len(faults)
    for name, fault in faults.items():
        assert any(f"/{name}." in line and fault in line and "--skip-bad" in line for line in lines)
    dataset = shop.ingest(labels, skip_bad=True)
    assert dataset.ids == ["good1", "good2"]
    assert {entry.id for entry in dataset.skipped} == set(faults)


def test_problems_of_table_and_files_come_in_one_error(shop):
    shop.bags("s1", "other/s1")
    np.save(shop.path("s2.npy"), np.vstack([shop.bag(), np.full(4, np.nan)]))
    message = shop.refusal(shop.labels("s1", "s2"), label_column="lable", site_column="town")
    for part in ("Did you mean label", "--site-column town", "NaN", "other/s1.npy"):
        assert part in message


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_torchs_old_format_gives_views_and_coordinates_and_refuses_a_cut_file(shop, dtype):
    features, coords = torch.randn(6, 5, dtype=dtype).T[1:, ::2], torch.arange(8).view(4, 2)
    torch.save({"features": features, "coords": coords}, shop.path("s1.pt"), _use_new_zipfile_serialization=False)
    dataset = shop.ingest(shop.labels("s1"))
    np.testing.assert_array_equal(dataset.array(0), features.float())
    np.testing.assert_array_equal(dataset.coordinates(0).xy, coords)
    shop.path("s1.pt").write_bytes(shop.path("s1.pt").read_bytes()[:-3])
    assert "truncated" in shop.refusal(shop.labels("s1"))


@pytest.mark.parametrize("as_archive", [True, False])
def test_a_pickle_is_never_run(shop, as_archive):
    marker = shop.root / "ran"

    class Touching:
        def __reduce__(self):
            return marker.touch, ()

    torch.save(Touching(), shop.path("s1.pt"), _use_new_zipfile_serialization=as_archive)
    assert "could run code" in shop.refusal(shop.labels("s1"))
    assert not marker.exists()


@pytest.mark.parametrize(
    "text",
    [
        "1,7,0.5,2\n0,8,3,4\n1,7,5,6\n",
        "1;7.0;0,5;2\r\n\r\n0;8;3;4\r\n1;7;5;6\r\n",
        "f0,Bag ID,f1,Label\n0.5,7,2,1\n3,8,4,0\n5,7,6,1\n",
    ],
)
def test_long_table(shop, text):
    dataset = shop.ingest(source=shop.table(text))
    assert (dataset.ids, dataset.labels.tolist()) == (["7", "8"], [1, 0])
    assert dataset.array(0).tolist() == [[0.5, 2], [5, 6]]


@pytest.mark.parametrize("header", ["", "0;1;2\n", "0,0;1,0;2,0\n"])
def test_column_numbers_are_not_an_instance(shop, header):
    with open_inputs(shop.table(f"{header}0,5;1;2\n3;4;5\n"), "bags") as inputs:
        assert inputs.array(0).tolist() == [[0.5, 1, 2], [3, 4, 5]]


def test_a_long_table_names_the_line_that_is_not_numbers(shop):
    assert "line 2" in shop.refusal(source=shop.table("1,7,0.5,2\n0,8,x,4\n"))


def test_progress_and_opening_a_stored_dataset(shop):
    shop.bags("normal/s1", "tumour/s2")
    calls = []
    dataset = shop.ingest(on_progress=lambda *call: calls.append(call))
    assert (calls, dataset.classes) == ([(1, 2), (2, 2)], ("normal", "tumour"))
    with open_inputs(dataset.path, "bags") as opened:
        assert opened.fingerprint == dataset.fingerprint
    with pytest.raises(InputError, match="takes images"), open_inputs(dataset.path, "images"):
        pass
