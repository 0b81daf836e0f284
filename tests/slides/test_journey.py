"""From slides to heatmaps, on Ray."""

import csv
import json
import os
import shutil

import h5py
import numpy as np
import pytest
from commands import search_locally
from slides.scans import GLASS, HAEMATOXYLIN, section, tissue, write_slide

from histotune.data_io.dataset import Dataset
from histotune.data_io.errors import InputError
from histotune.data_io.sources import BadFileError
from histotune.search import export, ingest_slides, predict, ray_session, rerun
from histotune.search.compute.ray.executor import RayExecutor
from histotune.search.inference.heatmaps.evidence import patch_values
from histotune.search.inference.model import FrozenModel
from histotune.search.planning.resources import Needs, Node
from histotune.search.slides.workers import SlideJob, map_slides

SIDE, TUMOUR = 32, 128


@pytest.fixture(scope="module", autouse=True)
def session():
    # Each worker costs seconds of imports.
    with ray_session(node=Node(1, 0, 8 * 2**30)):
        yield


@pytest.fixture(scope="module")
def options(save_weights):
    encoder = {"encoder": "test_resnet", "weights": save_weights("test_resnet")}
    return encoder | {"patch_size": SIDE, "target_mpp": 0.5, "local": True}


def write_case(path, number, mpp=0.5):
    """Odd numbers have a tumour. Returns its corner."""
    pixels, (x, y) = section(512, 64, number), np.random.default_rng(number).integers(2, 10, 2) * SIDE
    if number % 2:
        pixels[y : y + TUMOUR, x : x + TUMOUR] = tissue(TUMOUR, TUMOUR, HAEMATOXYLIN, number)
    write_slide(path, pixels, mpp)
    return np.array([x, y])


@pytest.fixture(scope="module")
def trained(tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("trained")
    for number in range(12):
        write_case(folder / "slides" / ("normal", "tumour")[number % 2] / f"{number}.tif", number)
    dataset = ingest_slides(folder / "slides", folder / "data", grid=True, **options | {"local": False})
    training = {"epochs": 10, "learning_rate": 3e-3, "standardise": True, "precision": "float32"}
    search_locally({"evaluation": {"splits": 2, "group_by": "item"}, "training": training}, dataset, folder / "run")
    export(folder / "run", folder / "best.yaml")
    rerun(folder / "best.yaml", folder / "final", seeds=1, local=True)
    return folder / "final", dataset


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def polygons(path, kind):
    features = json.loads(path.read_text())["features"]
    return np.array([one["geometry"]["coordinates"][0] for one in features if one["properties"]["objectType"] == kind])


def test_an_ingest_resumes_grows_and_loses_no_slide_to_a_bad_one(options, tmp_path):
    source, out, news = tmp_path / "slides", tmp_path / "slides" / "data", []
    for number in range(3):
        write_case(source / f"{number}.tif", number)

    def ingest(**more):
        news.clear()
        return ingest_slides(source, out, **options | {"on_progress": lambda *told: news.append(told[2])} | more)

    def interrupt(done, total, line):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(on_progress=interrupt)
    assert not out.exists()
    write_slide(source / "<b>glass.tif", np.full((256, 256, 3), GLASS, np.uint8))
    (source / "cut.svs").write_bytes((source / "0.tif").read_bytes()[:100])
    with pytest.raises(InputError, match=r"(?s)glass.tif has no patch.*cut.svs.*--skip-bad.*Finished slides \(3\)"):
        ingest()
    assert news[0] == "1 of 5 slides were done before."
    assert "&lt;b&gt;glass" in (source / "data.cache/slides.html").read_text()
    for name in ("<b>glass.tif", "cut.svs"):
        (source / name).unlink()

    first = ingest()
    bags = [first.array(item).copy() for item in range(3)]
    assert not news and first.shapes[:, 0].tolist() == [144] * 3
    assert any("3 slides had too little tissue for 1,024 patches" in note for note in first.summary()["notes"])
    assert len([*out.glob("thumbnails/*.jpg")]) == 3 and first.coordinates(0).patch_side == SIDE

    write_case(source / "3.tif", 3, mpp=None)
    (source / "cut.svs").touch()
    (labels := tmp_path / "labels.csv").write_text("slide,grade,um\n0,a,\n1,b,\n2,a,\n3,b,0.25\ncut,a,\n")
    grown = ingest(labels=labels, mpp="um", skip_bad=True)
    assert news[0] == "3 of 5 slides were done before." and "Added 1 slide: 3." in news[-1]
    assert grown.classes == ("a", "b") and [entry.id for entry in grown.skipped] == ["cut"]
    assert grown.coordinates(3).patch_side == 2 * SIDE
    assert all(np.array_equal(grown.array(item), bag) for item, bag in enumerate(bags))
    assert (out / "data-2.arrow").stat().st_size < (out / "data.arrow").stat().st_size / 2
    assert Dataset(out, 1).fingerprint == first.fingerprint
    assert ingest(labels=labels, mpp="um", skip_bad=True).version == 2

    (source / "cut.svs").unlink()
    with pytest.raises(InputError, match=r"3.tif states no resolution.*--mpp"):
        ingest()
    with pytest.raises(InputError, match="holds 3, which now states no resolution"):
        ingest(skip_bad=True)
    with pytest.raises(InputError, match=r"other settings \(seed 0\)"):
        ingest(seed=1)
    (source / "0.tif").unlink()
    with pytest.raises(InputError, match="holds 0, which this command would leave out"):
        ingest(mpp=0.25)


def test_first_labels_may_leave_out_a_slide(options, tmp_path):
    for number in range(3):
        write_case(tmp_path / f"slides/{number}.tif", number)
    ingest_slides(tmp_path / "slides", tmp_path / "data", **options)
    (labels := tmp_path / "labels.csv").write_text("slide,grade\n0,a\n1,b\n2,NA\n")
    labelled = ingest_slides(tmp_path / "slides", tmp_path / "data", labels=labels, **options)
    assert (labelled.ids, labelled.for_target().ids) == (["0", "1", "2"], ["0", "1"])


def test_all_mistakes_come_together_and_nothing_is_written(tmp_path):
    write_case(tmp_path / "slides/a.tif", 0)
    for name in ("out", "out.cache"):
        (tmp_path / name).mkdir()
    with pytest.raises(InputError) as caught:
        ingest_slides(tmp_path / "slides", tmp_path / "out", mpp=40, patch_size=0, stain="x", labels=tmp_path / "no")
    for part in ("is not a file", "--mpp 40", "already exists", "not a cache", "--patch-size is 0", "--stain is 'x'"):
        assert part in str(caught.value)
    assert not [*tmp_path.glob("out*/*")]


def test_a_crash_costs_one_slide_and_an_unseen_path_is_named(tmp_path):
    def work(path, crashes, slots):
        if crashes:
            os._exit(139)
        return "read"

    with RayExecutor(None) as executor:
        jobs = [SlideJob(name, tmp_path, name == "b") for name in "abc"]
        outcomes = dict(map_slides(executor, work, jobs, Needs(2**30)))
        assert isinstance(outcomes.pop("b"), BadFileError) and outcomes == {"a": "read", "c": "read"}
        with pytest.raises(InputError, match=r"cannot see .*elsewhere"):
            next(map_slides(executor, work, [SlideJob("d", tmp_path / "elsewhere", False)], Needs(2**30)))


def test_local_gives_the_features_that_ray_does(trained, options, tmp_path):
    _, on_ray = trained
    local = ingest_slides(on_ray.path.parent / "slides", tmp_path / "data", grid=True, **options)
    assert local.fingerprint == on_ray.fingerprint


def test_predict_repeats_the_extraction_and_its_heatmaps_find_the_tumour(trained, tmp_path):
    final, dataset = trained
    corners = {str(number): write_case(tmp_path / f"new/{number}.tif", number) for number in (1, 20, 21)}
    (tmp_path / "new/cut.svs").touch()
    with pytest.raises(InputError, match=r"cut.svs.*other predictions are in"):
        predict(final, tmp_path / "new", tmp_path / "out.csv", heatmaps=tmp_path / "maps")
    rows = {row["id"]: row for row in read_rows(tmp_path / "out.csv")}
    assert [row["predicted"] for row in rows.values()] == ["tumour", "normal", "tumour"]
    stored = predict(final, dataset.path)[dataset.ids.index("1")]
    assert float(rows["1"]["p_tumour"]) == pytest.approx(stored["p_tumour"], abs=1e-5)
    for name in ("1", "21"):
        top = polygons(tmp_path / f"maps/{name}.geojson", "annotation")
        assert len(top) == 8 and ((top >= corners[name]) & (top <= corners[name] + TUMOUR)).all()
    assert len([*tmp_path.glob("maps/*.png")]) == 6 and len([*tmp_path.glob("maps/top_patches/*")]) == 24


def test_heatmaps_of_imported_features_share_one_frame(trained, tmp_path):
    final, dataset = trained
    item, source, maps = dataset.ids.index("1"), tmp_path / "features", tmp_path / "maps"
    bag, xy = dataset.array(item), dataset.coordinates(item).xy
    source.mkdir()
    for tool in ("clam", "trident", "stamp"):
        write_case(tmp_path / f"scans/{tool}.tif", 1)
        with h5py.File(source / f"{tool}.h5", "w") as file:
            file["feats" if tool == "stamp" else "features"], file["coords"] = bag, xy / (1 + (tool == "stamp"))
            file.attrs.update({"unit": "um", "tile_size_um": SIDE / 2} if tool == "stamp" else {})
            file["coords"].attrs.update({"patch_size_level0": SIDE} if tool == "trident" else {})
    np.save(source / "bare.npy", bag)
    predict(final, source, heatmaps=maps, on_note=(notes := []).append)
    assert sorted(path.stem for path in maps.glob("*.geojson")) == ["clam", "trident"]
    assert all(text in str(notes) for text in ("(bare) had no patch coordinates", "(stamp) had coordinates in microns"))
    for more in ({"mpp": 0.5}, {"slides": tmp_path / "scans"}):
        predict(final, source, heatmaps=maps, local=True, **more)
        for tool in ("clam", "trident", "stamp"):
            tiles = polygons(maps / f"{tool}.geojson", "tile")
            assert np.array_equal(tiles[:, 0], xy) and np.array_equal(tiles[:, 2], xy + SIDE)
    assert len({path.read_bytes() for path in maps.glob("top_patches/*-1.jpg")}) == 1
    assert len({path.read_bytes() for path in maps.glob("*.attention.png")}) == 1


def test_a_network_without_attention_scores_each_patch(trained):
    final, dataset = trained
    model = FrozenModel.load(final)
    model.card.config["model"]["instance_weight"] = 1
    members = [
        {key: value for key, value in one.items() if not {"query", "head"} & {*key.split(".")}} for one in model.members
    ]
    item = dataset.ids.index("1")
    ((measure, values),) = patch_values(
        FrozenModel(model.card, members, None).predictors, dataset.array(item), 1
    ).items()
    offset = dataset.coordinates(item).xy[values.argmax()] - np.random.default_rng(1).integers(2, 10, 2) * SIDE
    assert measure == "evidence" and ((offset >= 0) & (offset < TUMOUR)).all()


def test_another_extraction_is_refused(trained, save_weights, tmp_path):
    final, dataset = trained
    slide = dataset.path.parent / "slides/tumour/1.tif"
    with pytest.raises(InputError, match="not those that made the training features"):
        predict(final, slide, weights=save_weights("test_resnet", seed=1))
    description = shutil.copytree(dataset.path, tmp_path / "other") / "dataset.json"
    description.write_text(description.read_text().replace('"stain": "none"', '"stain": "macenko"'))
    with pytest.raises(InputError, match="stain 'none' against 'macenko'"):
        predict(final, tmp_path / "other")
    card = shutil.copytree(final / "model", tmp_path / "imported") / "model.json"
    card.write_text(card.read_text().replace('"extraction"', '"unknown"'))
    with pytest.raises(InputError, match="trained on imported features"):
        predict(tmp_path / "imported", slide)
    with pytest.raises(InputError, match="another --heatmaps"):
        predict(final, dataset.path, heatmaps=tmp_path / "other")


def test_joined_bags_lose_no_slide_either(options, tmp_path):
    for number in range(3):
        write_case(tmp_path / f"slides/{number}.tif", number)
    (labels := tmp_path / "labels.csv").write_text("slide,patient,grade\n0,p,a\n1,p,a\n2,q,b\n")
    options = options | {"labels": labels, "bag_per_patient": True, "skip_bad": True}
    assert ingest_slides(tmp_path / "slides", tmp_path / "data", **options).ids == ["p", "q"]
    (tmp_path / "slides/1.tif").write_bytes(b"")
    with pytest.raises(InputError, match="holds 1, which now"):
        ingest_slides(tmp_path / "slides", tmp_path / "data", **options)
    (tmp_path / "slides/1.tif").unlink()
    with pytest.raises(InputError, match="holds 1, which this command would leave out"):
        ingest_slides(tmp_path / "slides", tmp_path / "data", **options)
