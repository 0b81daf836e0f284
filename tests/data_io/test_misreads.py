"""Inputs that could be read in a wrong way without any sign of it."""

import numpy as np
import openpyxl
import pytest
from PIL import Image

from histotune.data_io.errors import InputError
from histotune.data_io.ingest import ingest_images
from histotune.data_io.inputs import open_inputs


def labels_of(dataset):
    return {name: dataset.classes[label] for name, label in zip(dataset.ids, dataset.labels, strict=True)}


def notes_of(dataset):
    return " ".join(dataset.summary()["notes"])


def save_images(shop, *names):
    for name in names:
        Image.fromarray((shop.bag(8, 8) * 40 + 128).clip(0, 255).astype(np.uint8)).save(shop.path(f"{name}.png"))


@pytest.mark.parametrize(("first", "second", "last"), [("id", "case_id", 2), ("id", "case_id", 9), ("case", "no", 2)])
def test_columns_that_name_different_files_are_refused(shop, first, second, last):
    shop.bags(*"1234")
    table = f"{first},{second},label\n1,3,a\n2,4,a\n3,1,b\n4,{last},b\n"
    assert "several possible id columns" in shop.refusal(table)
    assert labels_of(shop.ingest(table, id_column=second))["3"] == "a"


def test_numbered_patients_are_no_rival_to_a_slide_column(shop):
    shop.bags(*"123")
    assert shop.ingest("slide_id,case_id,label\n1,1,a\n2,1,a\n3,2,b\n").patients.tolist() == ["1", "1", "2"]


def test_tables_do_not_join_on_row_numbers(shop):
    shop.bags("s1", "s2")
    slides = shop.table("id,filename,patient\n1,s1,A\n2,s2,B\n")
    dataset = shop.ingest([slides, shop.table("id,case_id,label\n1,B,b\n2,A,a\n")])
    assert labels_of(dataset) == {"s1": "a", "s2": "b"}
    assert "on 'patient' and 'case_id'" in notes_of(dataset)
    assert "count each table's rows" in shop.refusal([slides, shop.table("id,pid,label\n1,B,b\n2,A,a\n")])


def test_tables_join_on_an_id_that_names_the_files(shop):
    shop.bags("s1", "s2")
    tables = [shop.table("id,patient\ns1,A\ns2,A\n"), shop.table("id,patient,label\ns1,A,a\ns2,A,b\n")]
    assert labels_of(shop.ingest(tables)) == {"s1": "a", "s2": "b"}


def test_spellings_of_a_patient(shop):
    shop.bags("s1", "s2")
    assert shop.ingest("slide,patient,label\ns1,p1,a\ns2,P1,b\n").patients.tolist() == ["P1", "P1"]
    assert "leading zeros: 007 and 7" in shop.refusal("slide,patient,label\ns1,007,a\ns2,7,b\n")


def test_barcodes_anywhere_in_the_path(shop):
    save_images(shop, "a/TCGA-AA-0001-01Z/0_0", "a/TCGA-AA-0001-01Z/0_1", "b/blk-X-TCGA-AB-0002-01Z")
    dataset = shop.ingest(using=ingest_images)
    assert dataset.patients.tolist() == ["TCGA-AA-0001", "TCGA-AA-0001", "TCGA-AB-0002"]
    assert dataset.sites.tolist() == ["AA", "AA", "AB"]


def test_a_bag_per_patient_needs_patients(shop):
    shop.bags("s1", "s2")
    assert "--patient-column" in shop.refusal(shop.labels("s1", "s2"), bag_per_patient=True)


@pytest.mark.parametrize("split", ["split", "data_split"])
def test_a_long_table_keeps_its_columns_beside_other_labels(shop, split):
    source = shop.table(f"bag_id,patient,site,{split},label,f1\ns1,P,X,train,x,1\ns2,P,X,train,x,2\ns3,Q,Y,test,y,3\n")
    dataset = shop.ingest("slide_id,grade\ns1,a\ns2,b\ns3,a\n", source=source)
    assert labels_of(dataset) == {"s1": "a", "s2": "b", "s3": "a"}
    assert (dataset.patients.tolist(), dataset.sites.tolist()) == (["P", "P", "Q"], ["X", "X", "Y"])
    assert dataset.folds[0].test.tolist() == [2]


def test_bookkeeping_columns_are_not_features(shop):
    table = "Unnamed: 0,bag_id,label,{},f1,f2,f3\n0,s1,a,0,1,2,3\n1,s2,b,1,4,5,6\n"
    assert shop.ingest(source=shop.table(table.format("instance_label"))).array(1).tolist() == [[4, 5, 6]]
    assert "is_tumour" in shop.refusal(source=shop.table(table.format("is_tumour")))


def test_a_row_does_not_label_its_namesake_in_another_folder(shop):
    shop.bags("A/img1", "A/img2", "21")
    assert shop.ingest("path,label\nC/img1.npy,x\nA/img2.npy,y\n1234/21,x\n").ids == ["img2"]
    assert "matches one file" in shop.refusal("path,label\nC/img1.npy,x\nC/img2.npy,y\n")
    assert shop.ingest("path,label\n/slides/img1.svs,x\n/slides/img2.svs,y\n").ids == ["img1", "img2"]


def test_train_set_and_test_set_are_sides(shop):
    save_images(shop, "train_set/a/1", "train_set/b/2", "test_set/a/3")
    dataset = shop.ingest(using=ingest_images)
    assert (dataset.classes, dataset.folds[0].test.tolist()) == (("a", "b"), [2])


@pytest.mark.parametrize("layout", ["{}/{}", "{1}/{0}"])
def test_masks_beside_images_are_refused(shop, layout):
    save_images(shop, *(layout.format(name, kind) + "/1" for name in "ab" for kind in ("images", "masks")))
    assert "--labels" in shop.refusal(using=ingest_images)


@pytest.mark.parametrize("table", ["1,control\n2,case\n", "1,control\n9,case\n2,case\n", "9,case\n1,control\n2,case\n"])
def test_the_label_case_is_no_header(shop, table):
    shop.bags("1", "2")
    dataset = shop.ingest(table, id_column="1", label_column="2")
    assert (labels_of(dataset), dataset.patients.tolist()) == ({"1": "control", "2": "case"}, ["1", "2"])


def test_the_id_is_not_the_label(shop):
    shop.bags("s1", "s2")
    assert "both the id and the label" in shop.refusal(shop.labels("s1", "s2"), label_column="slide_id")


@pytest.mark.parametrize("text", ["[Unknown]", "[Not Evaluated]", "[Discrepancy]", "'--", "#VALUE!", "#DIV/0!"])
def test_placeholders_are_not_classes(shop, text):
    shop.bags("s1", "s2", "s3")
    assert shop.ingest(f"slide,label\ns1,a\ns2,b\ns3,{text}\n").classes == ("a", "b")


@pytest.mark.parametrize("name", ["data_split", "usage"])
def test_any_column_of_sides_is_a_split(shop, name):
    shop.bags("s1", "s2")
    assert shop.ingest(f"slide,{name},grade\ns1,train,a\ns2,test,b\n").folds[0].test.tolist() == [1]


def test_doubtful_split_columns(shop):
    shop.bags("s1", "s2")
    assert "--splits" in shop.refusal("slide,old,new,label\ns1,train,test,a\ns2,test,train,b\n")
    assert "Not used as a split" in notes_of(shop.ingest("slide,fold,label\ns1,0,a\ns2,1,b\n"))


def test_merged_cells_hold_for_each_row(shop):
    shop.bags("s1", "s2", "s3")
    workbook = openpyxl.Workbook()
    for row in ([], ["slide", "patient", "label"], ["s1", "P", "a"], ["s2", None, "a"], ["s3", "Q", "b"]):
        workbook.active.append(row)
    workbook.active.merge_cells("B3:B4")
    workbook.save(shop.root / "labels.xlsx")
    assert shop.ingest(shop.root / "labels.xlsx").patients.tolist() == ["P", "P", "Q"]


def test_gaps_in_the_patient_column(shop):
    shop.bags("s1", "s2", "TCGA-AA-0001-01", "TCGA-AA-0001-02")
    assert "empty for s2" in shop.refusal("slide,patient,label\ns1,P,a\ns2,,b\n")
    table = "slide,patient,label\nTCGA-AA-0001-01,{},a\nTCGA-AA-0001-02,,b\n"
    assert set(shop.ingest(table.format("TCGA-AA-0001")).patients) == {"TCGA-AA-0001"}
    assert "--patient-column" in shop.refusal(table.format("P"))


def test_a_16_bit_set_has_one_scale_in_training_and_prediction(shop):
    for name, value in (("a/dark", 2570), ("b/light", 65535)):
        Image.fromarray(np.full((4, 4), value, np.uint16)).save(shop.path(f"{name}.png"))
    dataset = shop.ingest(using=ingest_images)
    assert (dataset.array(0).max(), dataset.array(1).max(), dataset.provenance["white_level"]) == (10, 255, 65535)
    with open_inputs(shop.path("a/dark.png"), "images", white_level=65535) as inputs:
        assert inputs.array(0).max() == 10
    for path in (shop.source, dataset.path):
        with pytest.raises(InputError, match="4095"), open_inputs(path, "images", white_level=4095):
            pass


def test_a_class_with_a_comma_is_named_in_quotes(shop):
    shop.bags("s1", "s2", "s3")
    table = 'slide_id,label\ns1,"Adenocarcinoma, NOS"\ns2,Squamous\ns3,Other\n'
    assert shop.ingest(table, classes='Squamous, "Adenocarcinoma, NOS"').classes == ("Squamous", "Adenocarcinoma, NOS")
