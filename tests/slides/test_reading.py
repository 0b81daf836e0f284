"""Finding and opening slides, their resolution, their tissue and their patches."""

import shutil

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from slides.scans import GLASS, resolution_tags, section, tissue, write_slide

from histotune.data_io.cohort import plan_cohort
from histotune.data_io.cohort_options import CohortOptions
from histotune.data_io.columns import ColumnOptions
from histotune.data_io.errors import InputError
from histotune.data_io.folders import new_folder
from histotune.data_io.import_log import ImportLog
from histotune.data_io.slides.files import find_slides
from histotune.data_io.slides.patches import Sampler
from histotune.data_io.slides.readers import open_slide
from histotune.data_io.slides.resolution import GivenMpp, NoResolutionError, given_mpps
from histotune.data_io.sources import BadFileError
from histotune.search.slides.gallery import Figure, file_names, write_gallery


def sample(path, count, side=64, size=64, seed=0, threshold=None):
    with open_slide(path) as slide:
        patches = list(Sampler.of(slide, side, size, 0.75, threshold).patches(count, seed, threads=2))
    return np.array([xy for xy, _ in patches]).reshape(-1, 2), [pixels for _, pixels in patches]


def microns(mpp):
    return {f"PhysicalSize{axis}{key}": value for axis in "XY" for key, value in (("", mpp), ("Unit", "µm"))}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_a_slide_of_many_files_counts_once(tmp_path):
    touch(tmp_path, "a.vsi", "_a_/stack1/frame.tif", "b.mrxs", "b/Data0000.dat", "b.jpg", "c.vms", "c(1,0).jpg")
    touch(tmp_path, "d.svs", "d_label.png", "d2.png", "e.1.ome.tiff", "._d.svs", "Thumbs.db")
    with new_folder(tmp_path / "pictures", "heatmaps") as folder:
        touch(folder, "top/x.jpg")
    assert [source.id for source in find_slides(tmp_path, ImportLog())] == ["a", "b", "c", "d", "d2", "e.1"]


def test_a_dicom_series_is_one_slide(real_data, tmp_path):
    for folder, series in (("case", "11"), ("mixed", "12")):
        (tmp_path / folder).mkdir()
        for number, last in enumerate(series):
            header = pydicom.dcmread(real_data / "slides/sm_image.dcm")
            header.SeriesInstanceUID = f"1.2.{last}"
            header.save_as(tmp_path / folder / f"level{number}.dcm")
    assert [source.path for source in find_slides(tmp_path, ImportLog())] == ["case", "mixed/level0", "mixed/level1"]
    assert [source.id for source in find_slides(tmp_path / "case", ImportLog())] == ["case"]


def test_every_reader_gives_the_same_pixels(tmp_path):
    pixels = section()[:640]
    write_slide(tmp_path / "pyramid.tif", pixels)
    tifffile.imwrite(tmp_path / "strips.tif", pixels, **resolution_tags(0.5))
    Image.fromarray(pixels).save(tmp_path / "flat.png", dpi=(50_800, 50_800))
    with tifffile.TiffWriter(tmp_path / "scenes.ome.tif") as file:
        options = {"tile": (256, 256), "photometric": "rgb"}
        file.write(tissue(700, 900), metadata=microns(4), **options)
        file.write(pixels, subifds=2, metadata=microns(0.5), **options)
        for downsample in (2, 4):
            file.write(np.asarray(Image.fromarray(pixels).reduce(downsample)), subfiletype=1, **options)
    for path in tmp_path.iterdir():
        with open_slide(path) as slide:
            assert slide.size == (768, 640), path
            assert slide.stated_mpp == pytest.approx((0.5, 0.5)), path
            assert np.array_equal(slide.read((200, 300, 100, 100), (100, 100)), pixels[300:400, 200:300]), path
            coarse = np.asarray(slide.read((64, 128, 256, 256), (64, 64), Image.Resampling.BOX), int)
            assert np.abs(coarse - Image.fromarray(pixels[128:384, 64:320]).reduce(4)).mean() < 1, path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_turned_image_has_the_size_of_its_pixels(tmp_path, suffix):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(tissue(100, 200)).save(path := tmp_path / f"turned{suffix}", exif=exif)
    with open_slide(path) as slide:
        assert slide.size == (100, 200)
        assert np.asarray(slide.read((0, 0, 100, 200), (100, 200))).max(axis=2).min() > 0


def test_a_preview_is_never_taken_for_the_slide(tmp_path):
    Image.fromarray(section()).save(tmp_path / "preview.svs", "JPEG")
    with tifffile.TiffWriter(tmp_path / "pages.tif") as file:
        file.write(tissue(64, 64))
        file.write(section())
    touch(tmp_path, "empty.vsi", "empty.czi", "empty.tif")
    for path in tmp_path.iterdir():
        with pytest.raises(BadFileError, match=r"truncated|preview"), open_slide(path):
            pass


def test_a_damaged_tile_is_the_fault_of_its_file(tmp_path):
    path = write_slide(tmp_path / "a.tif", section(), compression="jpeg")
    with tifffile.TiffFile(path) as slide, path.open("r+b") as file:
        file.seek(slide.pages[0].dataoffsets[4])
        file.write(bytes(1000))
    with pytest.raises(BadFileError, match="cannot be read"):
        sample(path, None)


def test_what_was_not_scanned_is_white(tmp_path):
    with open_slide(write_slide(tmp_path / "a.tif", tissue(256, 256))) as slide:
        assert (np.asarray(slide.read((224, 0, 64, 64), (64, 64)))[:, 32:] == 255).all()


def test_random_patches_are_tissue_and_spread_evenly(tmp_path):
    path = write_slide(tmp_path / "a.tif", section(1280))
    xy, patches = sample(path, 400, side=32, size=32)
    assert len(np.unique(xy, axis=0)) == 400
    assert min((patch[..., 1] < GLASS).mean() for patch in patches) >= 0.75
    assert np.histogram2d(*xy.T, bins=2, range=[(120, 1128)] * 2)[0].min() > 70
    assert len(np.unique(xy[:, 0] % 32)) == 32
    assert np.array_equal(xy, sample(path, 400, side=32, size=32)[0])
    assert not np.array_equal(xy, sample(path, 400, side=32, size=32, seed=1)[0])


def test_little_tissue_gives_as_many_patches_as_its_grid(tmp_path):
    path = write_slide(tmp_path / "a.tif", section())
    grid, _ = sample(path, None)
    assert grid.tolist() == [[x, y] for y in range(128, 640, 64) for x in range(128, 640, 64)]
    assert len(sample(path, 1024)[0]) == 64


def test_only_stain_is_tissue(tmp_path):
    for number, colour in enumerate([(GLASS,) * 3, (0, 0, 0), (150, 150, 150), (40, 160, 80), (222, 215, 222)]):
        path = write_slide(tmp_path / f"{number}.tif", np.full((256, 256, 3), colour, np.uint8))
        assert len(sample(path, 8)[0]) == 0
    assert len(sample(tmp_path / "2.tif", 8, threshold=200)[0]) == 8
    assert len(sample(write_slide(tmp_path / "full.tif", tissue(256, 256)), None)[0]) == 16


@pytest.mark.parametrize("stated", [None, (352.8, 352.8), (0, 0), (float("nan"),) * 2, (0.25, 0.5)])
def test_a_resolution_is_never_guessed(stated):
    with pytest.raises(NoResolutionError, match="--mpp"):
        GivenMpp().settle(stated)
    assert GivenMpp(0.5).settle(stated) == 0.5


def test_one_value_fills_gaps_and_a_column_overrides(tmp_path):
    touch(tmp_path, "007.svs", "b.svs")
    (table := tmp_path / "labels.csv").write_text("slide;grade;MPP\n007.svs;x;0,5\nb;y;NA\n")
    paths, cohort = {"007": "007", "b": "b"}, CohortOptions([table], ColumnOptions(mpp="mpp"))
    assert given_mpps("0.5", paths, cohort)["007"].settle((0.25, 0.25)) == 0.25
    for option in ("mpp", table, str(table)):
        assert [given.settle((0.25, 0.25)) for given in given_mpps(option, paths, cohort).values()] == [0.5, 0.25]
    assert plan_cohort(find_slides(tmp_path, ImportLog()), cohort, ImportLog()).classes == ["x", "y"]
    table.write_text("slide,mpp\n007,40\nb,0.5\nb,0.25\n")
    for option, message in [("mpp", r"(?s)line 2: mpp is '40'.*more than one"), (20, "not possible"), ("mp", "mean")]:
        with pytest.raises(InputError, match=message):
            given_mpps(option, paths, cohort)


def test_ids_stay_text_and_inside_the_folder(tmp_path):
    ids = ["a.1", "A.1", "../../x", "..", "<script>é", "_script__", "x" * 300]
    names = file_names(ids)
    assert names[0] == "a.1" and len({name.lower() for name in names}) == len(ids)
    for name in names:
        (tmp_path / name).touch()
    assert len([*tmp_path.iterdir()]) == len(ids)
    write_gallery(tmp_path / "page.html", "", "", [Figure(item, item, [item], {item: "a.jpg"}) for item in ids])
    assert "<script>" not in (tmp_path / "page.html").read_text()


def test_a_folder_is_replaced_only_if_it_is_all_ours(tmp_path):
    for name in ("first", "second"):
        with new_folder(tmp_path / "out", "heatmaps") as folder:
            touch(folder, name)
    assert [path.name for path in tmp_path.glob("*/[!.]*")] == ["second"] and len([*tmp_path.iterdir()]) == 1
    shutil.copytree(tmp_path / "out", tmp_path / "added")
    touch(tmp_path, "added/notes.txt", "theirs/second")
    for name, purpose in [("out", "other"), ("out", None), ("added", "heatmaps"), ("theirs", "heatmaps")]:
        with pytest.raises(InputError), new_folder(tmp_path / name, purpose):
            pass
