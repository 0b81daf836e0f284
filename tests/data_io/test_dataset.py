import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from histotune.data_io.coordinates import Coordinates
from histotune.data_io.dataset import Dataset
from histotune.data_io.errors import InputError
from histotune.data_io.writer import Item, write_dataset

BAGS = np.random.default_rng(0).normal(size=(3, 50, 8)).astype(np.float32)
XY = np.arange(100.0).reshape(50, 2)


def items(**changes):
    for number, bag in enumerate(BAGS):
        fields = {"id": f"s{number}", "patient": f"p{number}", "label": "ab"[number % 2], "array": bag}
        fields |= {"site": "x", "parts": ("train",), "coordinates": Coordinates(XY + number / 4)}
        yield Item(**(fields | changes if number == 2 else fields))


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "data", "bags", items())


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_arrays_are_views_of_the_mapping(dataset):
    whole = np.frombuffer(dataset._mapped("data.arrow", 0).mapping, np.uint8)
    for number, bag in enumerate(BAGS):
        array = dataset.array(number)
        np.testing.assert_array_equal(array, bag)
        assert whole.ctypes.data <= array.ctypes.data < whole.ctypes.data + whole.size


def test_a_stray_write_does_not_reach_the_file(dataset):
    dataset.array(0)[:] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset)).array(0), BAGS[0])


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA covers mappings on Linux only")
def test_a_dataset_larger_than_the_memory_left_is_read_without_heavy_imports(tmp_path):
    bag = np.ones((2048, 1024), np.float32) / 3
    write_dataset(tmp_path / "data", "bags", (Item(str(n), str(n), "a", bag) for n in range(8)))
    printed = run_python(
        "import resource, sys, psutil\n"
        "from histotune.data_io.dataset import Dataset\n"
        "print({'torch', 'pandas', 'h5py', 'PIL'} & set(sys.modules))\n"
        f"dataset = Dataset({str(tmp_path / 'data')!r})\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**25,) * 2)\n"
        "dataset.verify()\n"
        "print(dataset.array(7).shape)"
    )
    assert printed.splitlines() == ["set()", "(2048, 1024)"]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, InputError])
def test_an_interrupted_write_leaves_nothing(tmp_path, failure):
    def interrupted():
        yield from items()
        raise failure

    with pytest.raises(failure):
        write_dataset(tmp_path / "new" / "data", "bags", interrupted())
    assert not list(tmp_path.iterdir())


def test_a_folder_that_appears_meanwhile_is_kept(tmp_path):
    def racing():
        yield from items()
        (tmp_path / "data").mkdir()

    with pytest.raises(InputError, match="already exists"):
        write_dataset(tmp_path / "data", "bags", racing())
    assert [path.name for path in tmp_path.rglob("*")] == ["data"]


def test_a_newer_format_is_refused(dataset):
    (dataset.path / "dataset.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade histotune"):
        Dataset(dataset.path)


@pytest.mark.parametrize(
    ("file", "stored", "named"),
    [
        ("data.arrow", BAGS[1, 7].tobytes(), "values of s1 "),
        ("coordinates.arrow", (XY[9] + 0.5).tobytes(), "values of s2 "),
        ("items.arrow", b"p0p1p2", "items.arrow"),
    ],
    ids=["features", "coordinates", "patients"],
)
def test_one_flipped_bit_is_found(dataset, file, stored, named):
    dataset.verify()
    content = bytearray((dataset.path / file).read_bytes())
    content[content.index(stored)] ^= 1
    (dataset.path / file).write_bytes(content)
    with pytest.raises(InputError, match=named):
        Dataset(dataset.path).verify()


@pytest.mark.parametrize("file", ["data.arrow", "items.arrow", "coordinates.arrow", "dataset.json"])
def test_a_truncated_file_is_named(dataset, file):
    (dataset.path / file).write_bytes((dataset.path / file).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"damaged: {file}"):
        Dataset(dataset.path).verify()


@pytest.mark.parametrize(
    "change",
    [
        {"id": "z"},
        {"patient": "p0"},
        {"label": "b"},
        {"site": "y"},
        {"parts": ("test",)},
        {"array": -BAGS[2]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_fingerprint_follows_the_data_and_not_the_path(dataset, tmp_path, change):
    assert write_dataset(tmp_path / "same", "bags", items()).fingerprint == dataset.fingerprint
    assert write_dataset(tmp_path / "other", "bags", items(**change)).fingerprint != dataset.fingerprint


def test_the_summary_is_json(dataset):
    summary = json.loads(json.dumps(dataset.summary()))
    assert (summary["items"], summary["patients"], summary["feature_dim"]) == (3, 3, 8)
    assert summary["classes"] == {"a": 2, "b": 1}
