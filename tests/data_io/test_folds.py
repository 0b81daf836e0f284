import pytest

LABELS = "slide_id,case_id,label\n1,p1,a\n2,p2,b\n3,p3,a\n4,p4,b\n5,p4,b\n"


def sides(dataset):
    return [["".join(dataset.ids[i] for i in part) for part in vars(fold).values()] for fold in dataset.folds]


@pytest.fixture(autouse=True)
def bags(shop):
    shop.bags(*"12345")


@pytest.mark.parametrize(
    "table",
    [
        ",train,val,test\n0,1,3.0,4.0\n1,2,,5.0\n",
        ",train,val,test\n1,True,False,False\n2,True,False,False\n3,False,True,False\n"
        "4,False,False,True\n5,False,False,True\n",
        "slide_id\tfold_0\n1\ttrain\n2\tTrain\n3\tval\n4\ttest\n5\ttest\n",
    ],
    ids=["clam", "clam_bool", "patho_bench"],
)
def test_split_forms(shop, table):
    assert sides(shop.ingest(LABELS, splits=shop.table(table))) == [["12", "3", "45"]]


def test_a_clam_folder_is_read_in_numeric_order_without_its_companions(shop):
    shop.table(",train,val,test\n0,1,,2\n", "splits/splits_10.csv")
    shop.table(",train,val,test\n0,2,,3\n", "splits/splits_2.csv")
    shop.table(",train,val,test\na,1,1,1\n", "splits/splits_2_descriptor.csv")
    assert sides(shop.ingest(LABELS, splits=shop.root / "splits")) == [["2", "", "3"], ["1", "", "2"]]


def test_fold_columns_of_the_label_table_are_used(shop):
    table = "slide_id,BAP1,fold_0,fold_1\n1,0,train,test\n2,1,test,train\n"
    for splits in (None, shop.table(table)):
        assert sides(shop.ingest(table, splits=splits)) == [["1", "", "2"], ["2", "", "1"]]


@pytest.mark.parametrize(
    ("table", "leak", "repaired"),
    [
        ("train,val,test\n1,2,5\n4,,\n", "1 in both train and test (p4)", ["1", "2", "5"]),
        ("train,val,test\n1,5,2\n4,,\n", "1 in both train and validation (p4)", ["1", "5", "2"]),
        ("train,val,test\n1,3,3\n", "1 in both validation and test (p3)", ["1", "", "3"]),
    ],
)
def test_a_patient_on_two_sides(shop, table, leak, repaired):
    message = shop.refusal(LABELS, splits=shop.table(table))
    assert leak in message
    assert "--drop-leaked" in message
    assert sides(shop.ingest(LABELS, splits=shop.table(table), drop_leaked=True)) == [repaired]


@pytest.mark.parametrize(
    ("table", "part"),
    [
        ("slide_id,split\n1,train\n2,tset\n", "tset"),
        ("train,test\nx,y\n", "none of the items"),
        (LABELS, "needs"),
    ],
)
def test_unusable_splits_are_refused(shop, table, part):
    assert part in shop.refusal(LABELS, splits=shop.table(table))
