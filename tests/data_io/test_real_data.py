import csv

import pytest

from histotune.data_io.ingest import ingest_images


@pytest.fixture
def lung(real_data):
    folder = real_data / "tcga_lung"
    return {"source": folder / "features", "labels": folder / "labels.csv", "label_column": "oncotree_code"}


def test_the_published_lung_folds_leak(shop, lung, real_data):
    splits = real_data / "tcga_lung" / "splits"
    assert "7 in both train and test" in shop.refusal(**lung, splits=splits).splitlines()[1]
    summary = shop.ingest(**lung, splits=splits, drop_leaked=True).summary()
    assert summary["classes"] == {"LUAD": 492, "LUSC": 466}
    assert (summary["patients"], summary["sites"], summary["folds"]) == (862, 66, 10)


def test_stamp_tables_with_short_slide_names(shop, lung, real_data):
    tables = [real_data / "tables" / f"TCGA-LUAD-DX_{name}" for name in ("CLINI.xlsx", "SLIDE.csv")]
    summary = shop.ingest(tables, source=lung["source"], label_column="TP53_driver").summary()
    assert summary["classes"] == {"DRIVER": 252, "NODRIVER": 236}


@pytest.mark.parametrize(
    ("name", "id_position", "options", "classes", "folds"),
    [
        ("camelyon16_reference.csv", 0, {"label_column": "4"}, 3, 0),
        ("bracs.csv", 2, {"drop_leaked": True}, 7, 1),
        ("patho_bench_cptac_ccrcc/BAP1_mutation/k=all.tsv", 1, {}, 2, 50),
    ],
)
def test_published_tables(shop, real_data, name, id_position, options, classes, folds):
    table = real_data / "tables" / name
    rows = list(csv.reader(table.read_text().splitlines(), delimiter="\t" if name.endswith("tsv") else ","))
    ids = {row[id_position] for row in rows} - {"slide_id"}
    shop.bags(*ids)
    dataset = shop.ingest(table, **options)
    assert (set(dataset.ids), len(dataset.classes), len(dataset.folds)) == (ids, classes, folds)


@pytest.mark.parametrize(
    ("name", "sizes"), [("musk1", [45, 47]), ("elephant", [100, 100]), ("ucsb_breast_cancer", [32, 26])]
)
def test_classic_benchmarks(shop, real_data, name, sizes):
    dataset = shop.ingest(source=real_data / "mil_classic" / f"{name}.csv")
    assert list(dataset.summary()["classes"].values()) == sizes


def test_a_clam_patch_file(shop, real_data):
    assert "coordinates only" in shop.refusal(source=real_data / "clam_coords_only")


def test_images(shop, real_data):
    xrays = shop.ingest(using=ingest_images, source=real_data / "chest_xray")
    assert (len(xrays), len(xrays.folds), set(xrays.shapes[:, 2])) == (400, 1, {1, 3})
    tiles = shop.ingest(using=ingest_images, source=real_data / "kather_tiff", patient_pattern=r"HE-(\d\d)")
    assert (len(tiles.classes), tiles.array(0).shape) == (8, (150, 150, 3))
