import openpyxl
import pytest

from histotune.data_io import cells

CLEAN = "slide_id,case_id,label\n007,p1,bénin\n1e5,p1,bénin\na.b.c,p2,None\nJosé,p3,None\n"


def labels_of(dataset):
    return {name: dataset.classes[label] for name, label in zip(dataset.ids, dataset.labels, strict=True)}


@pytest.fixture
def cohort(shop):
    shop.bags("007", "1e5", "a.b.c", "Jose\u0301")
    return shop


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "Cohort of 2024\nExported,today\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("slide_id,case_id,label", "Slide ID,CASE_ID, Label "),
        CLEAN.replace(",p", ".svs,p"),
        CLEAN.replace("007", r"C:\slides\007.h5").replace("p2,None", "p2, none "),
        CLEAN + CLEAN,
    ],
    ids=["german", "utf16", "bom", "title", "header", "suffixes", "spelling", "twice"],
)
def test_dialects_give_one_dataset(cohort, saved):
    clean = cohort.ingest(CLEAN)
    assert labels_of(clean) == {"007": "bénin", "1e5": "bénin", "a.b.c": "None", "José": "None"}
    assert cohort.ingest(saved).fingerprint == clean.fingerprint


def test_a_workbook_with_a_cover_sheet(cohort):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me", "first"])
    sheet = workbook.create_sheet("Data")
    for line in CLEAN.splitlines():
        sheet.append(line.split(","))
    workbook.save(cohort.root / "labels.xlsx")
    assert cohort.ingest(cohort.root / "labels.xlsx").fingerprint == cohort.ingest(CLEAN).fingerprint


def test_what_is_left_out_is_listed(shop):
    shop.bags("a", "b", "c", "d", "e", "f", "007")
    dataset = shop.ingest("slide,label\na,1\nb,1.0\nc,0\nd,NA\ne,\nf,2\n7,1\n", classes=["1", "0"])
    assert (dataset.ids, dataset.for_target().ids) == (list("abcde"), list("abc"))
    assert (dataset.classes, dataset.for_target().labels.tolist()) == (("1", "0"), [0, 0, 1])
    assert {entry.id: entry.reason for entry in dataset.skipped} == {
        "f": "not in --classes",
        "7": "a row without a file",
        "007": "a file without a row",
    }
    notes = " ".join(dataset.summary()["notes"])
    assert "leading zeros" in notes
    assert "No patient ids are known" in notes


@pytest.mark.parametrize(
    ("table", "options", "parts"),
    [
        ("slide_id,label\nx,a\ny,b\n", {}, ["x, y", "s1, s2", "--id-column"]),
        ("slide_id,grade,stage\ns1,a,c\ns2,b,d\n", {"classes": "a"}, ["grade", "stage", "--label-column"]),
        ("slide_id,grade,stage\ns1,a,c\ns2,b,d\n", {"label_column": ["grade", "stage"]}, ["2 times", "--target"]),
        ("slide_id,filename,label\ns1,s2,a\ns2,s1,b\n", {}, ["slide_id", "filename", "--id-column"]),
        ("slide_id,label\ns1,a\ns2,b\ns1.svs,b\n", {}, ["s1 has more than one label", "line 2", "line 4"]),
        ("slide_id,label,label\ns1,a,b\ns2,b,a\n", {}, ["several columns called 'label'"]),
        ("slide_id,label\ns1,a\ns2,b,c\n", {}, ["line 3", "more cells"]),
        ('slide_id,label\ns1,"a\ns2,b\n', {}, ["line 2", "quotation marks"]),
        ("slide_id,label\ns1,a\ns2,b\n", {"classes": "a,z"}, ["--classes", "z"]),
        ("", {}, ["is empty"]),
        ((), {}, ["--labels"]),
    ],
)
def test_refusals_name_the_cause(shop, table, options, parts):
    shop.bags("s1", "s2")
    message = shop.refusal(table, **options)
    assert [part for part in parts if part not in message] == []


def test_a_table_past_the_limit_is_refused_unread(shop):
    shop.bags("s1")
    with (table := shop.table("")).open("wb") as file:
        file.truncate(cells.MAX_TEXT_MB * 2**20 + 1)
    assert "512 MB" in shop.refusal(table)


def test_a_table_without_a_header_keeps_its_first_row(shop):
    shop.bags("s1", "s2")
    table = "s1,Tumor,Macro\ns2,Normal,None\n"
    assert labels_of(shop.ingest(table).for_target("2")) == {"s1": "Tumor", "s2": "Normal"}
    assert labels_of(shop.ingest(table, label_column="3")) == {"s1": "Macro", "s2": "None"}
    assert labels_of(shop.ingest("s1,control\ns2,case\n")) == {"s1": "control", "s2": "case"}


def test_clinical_and_slide_tables_join_in_either_order(shop):
    shop.bags("s1.f00d", "s2.beef", "s3.one", "s3.two")
    clinical = shop.table("PATIENT,TP53,age\np1,yes,60\np2,no,70\np9,no,80\n")
    slides = shop.table("FILENAME,PATIENT\ns1,p1\ns2,p2\ns3,p2\n")
    for tables in ([clinical, slides], [slides, clinical]):
        dataset = shop.ingest(tables, label_column="tp53")
        assert labels_of(dataset) == {"s1.f00d": "yes", "s2.beef": "no"}
        assert ("s3", "a row that fits several files") in [(entry.id, entry.reason) for entry in dataset.skipped]
        assert any("before its first dot" in note for note in dataset.summary()["notes"])


def test_joined_tables_must_agree(shop):
    shop.bags("s1")
    tables = [shop.table("slide,patient,label\ns1,p1,a\n"), shop.table("patient,label\np1,b\n")]
    assert "more than one label" in shop.refusal(tables)


def test_tcga_barcodes_give_patients_and_sites(shop):
    slides = ["TCGA-05-0001-01Z-00-DX1.a", "TCGA-05-0001-01Z-00-DX2.b", "TCGA-A2-0002-01Z-00-DX1.c"]
    shop.bags(*slides)
    for table in (shop.labels(*slides), "patient,label\nTCGA-05-0001,a\nTCGA-A2-0002,b\n"):
        dataset = shop.ingest(table)
        assert dataset.patients.tolist() == ["TCGA-05-0001", "TCGA-05-0001", "TCGA-A2-0002"]
        assert dataset.sites.tolist() == ["05", "05", "A2"]


def test_a_patient_column_that_divides_a_tcga_patient_is_refused(shop):
    names = ["TCGA-AA-0001-01Z-00-DX1", "TCGA-AA-0001-01Z-00-DX2", "TCGA-AA-0002-01Z-00-DX1"]
    shop.bags(*names)
    table = shop.table([("slide_id", "patient", "label"), *zip(names, "xyz", "aab", strict=True)])
    assert "several patients for TCGA-AA-0001" in shop.refusal(table)
    assert len(set(shop.ingest(table, patient_pattern="TCGA-..-....").patients)) == 2


def test_a_table_with_a_row_per_patient_finds_their_slides_by_the_pattern(shop):
    shop.bags("P1_a", "P1_b", "P10_a")
    dataset = shop.ingest("patient,label\nP1,x\nP10,y\n", patient_pattern=r"P\d+")
    assert dict(zip(dataset.ids, dataset.labels, strict=True)) == {"P1_a": 0, "P1_b": 0, "P10_a": 1}
    assert len(set(dataset.patients)) == 2
