"""One search with awkward class names, its rerun, and the report of both."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from commands import search_locally

from histotune.data_io.errors import InputError
from histotune.data_io.writer import Item, write_dataset
from histotune.search import export, report, rerun, status
from histotune.search.record.findings import SiteCheck
from histotune.search.record.refresh import store_findings
from histotune.search.reporting.distances import distances_section
from histotune.search.tracking.runs import neutral_columns
from histotune.search.tracking.store import MlflowStore

CLASSES = ["<script>", "=1+1", "$x$", "_a"]
SPACE = {
    "trials": 4,
    "pruning": False,
    "evaluation": {"splits": 2, "test": 0.25},
    "model": {"query": "linear"},
    "augmentation": {"one_of": [{"label": "<b>", "name": "noise", "sigma": {"log_uniform": [0.01, 1]}}]},
    "training": {"epochs": 2, "precision": "float32", "learning_rate": 0.05},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def dataset(folder):
    random = np.random.default_rng(0)

    def item(number):
        centre = 3 * np.eye(8)[number % 4] + random.normal(size=8)
        bag = random.normal(centre, 0.1, size=(5, 8)).astype(np.float32)
        return Item(id=f"slide-{number}", patient=f"person-{number}", label=CLASSES[number % 4], array=bag)

    return write_dataset(folder / "bags", "bags", map(item, range(48)), synthetic=True)


@pytest.fixture(scope="module")
def run(folder, dataset):
    run = search_locally(SPACE, dataset, folder / "run")
    store_findings(run, replace(run.findings(), sites=SiteCheck(0.9, metrics={"auc": 0.321})))
    return run


@pytest.fixture(scope="module")
def final(folder, run):
    export(run.path, folder / "best.yaml")
    (final,) = rerun(folder / "best.yaml", folder / "final", seeds=1, local=True, cpus=1)
    return final.path, final.metrics


@pytest.fixture(scope="module")
def written(write_report, run, final):
    return write_report(run, final=final[0], mlflow=True)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_verdict_comes_first(written, run):
    text = Parsed(written.html).text
    assert re.findall("<h2>(.*)</h2>", written.html)[:2] == ["Verdict", "Leaderboard"]
    assert all(sentence in text for sentence in status(run.path).verdict)
    assert "Synthetic data" in text


def test_the_leaderboard_follows_the_search_s_own_ranking(written, run):
    rows, result = written.table("leaderboard"), status(run.path)
    assert [int(row["trial"]) for row in rows if row["rank"]] == [one.number for one in result.leaders(9)]
    assert all(float(row["low"]) <= float(row["accuracy"]) <= float(row["high"]) for row in rows)
    tied = {int(row["trial"]) for row in rows if row["tied_with_winner"] == "True"}
    assert tied == set(result.findings.indistinguishable)


def test_the_reliability_bins_add_up_to_the_winner_s_ece(written, run):
    rows = written.table("reliability")
    gaps = [abs(float(row["accuracy"]) - float(row["confidence"])) for row in rows]
    ece = np.average(gaps, weights=[int(row["predictions"]) for row in rows])
    assert ece == pytest.approx(status(run.path).best.metrics["ece"])


def test_site_and_test_scores_have_tables_of_their_own(written, final):
    assert written.table("sites")[0]["hospitals held out"] == "0.321"
    accuracy = written.table("test-scores")[0]
    assert float(accuracy["test score"]) == final[1]["test"]["accuracy"]
    assert accuracy["model"] == f"trial {final[1]['trial']}"


def test_labels_stay_text(written):
    page, figures = Parsed(written.html), written.figures
    assert "script" not in page.tags
    assert all(name in page.text for name in [*CLASSES, "<b>"])
    (tsne,) = (texts for title, texts in figures.items() if title.startswith("t-SNE"))
    assert set(CLASSES) <= set(tsne) & set(figures["Confusion matrix"])
    assert set(CLASSES) <= {text.partition(" (AUC")[0] for text in figures["ROC"]}
    assert {row["true"] for row in written.table("confusion")} == {"<script>", "'=1+1", "$x$", "_a"}


def test_the_page_loads_nothing_and_its_links_lead_somewhere(written):
    assert "default-src 'none'" in written.html
    links = {address for address in Parsed(written.html).addresses if not address.startswith(("data:", "#"))}
    assert links == {path.name for path in written.path.parent.glob("*.csv")}


def test_no_file_names_a_patient_or_a_folder(written, folder):
    texts = [path.read_text("utf-8") for path in written.path.parent.iterdir()] + [str(written.figures)]
    assert not re.search(rf"slide-\d|person-\d|{re.escape(str(folder))}", "".join(texts))


def test_mlflow_gets_the_files_and_every_strength_of_every_trial(written, run, folder):
    store, about = MlflowStore(None, folder), run.description
    found = store.client.search_runs([store.experiment(about.dataset_name, about.fingerprint, True)])
    runs = {one.info.run_name: one for one in found}
    strengths = {
        name: [float(runs[name].data.params[f"augmentation.{key}"]) for key in ("beta", "sigma", "q")]
        for name in ("run-baseline", "run-1")
    }
    assert strengths["run-baseline"] == [0, 0, 1]
    assert strengths["run-1"] == [0, run.trials()[1].config["augmentation"][0]["sigma"], 1]
    assert neutral_columns("multiscale") == {}
    parent = runs["run"]
    attached = {artifact.path for artifact in store.client.list_artifacts(parent.info.run_id)}
    assert written.notes == []
    assert attached >= {path.name for path in written.path.parent.iterdir()}


def test_distances_see_the_slides_and_never_read_the_test_part(run, dataset, monkeypatch):
    read, array = set(), dataset.array
    monkeypatch.setattr(dataset, "array", lambda item: read.add(item) or array(item))
    means = {row["pair"]: row["mean"] for row in distances_section(run, dataset).tables[0].rows}
    assert 5 * means["the same slide"] < means["different slides of _a"] < means["different classes"]
    assert len(run.folds[0].test) and read == set(range(len(dataset))) - set(run.folds[0].test)


def test_another_dataset_or_a_folder_that_is_no_rerun_is_refused(run, bags, final, tmp_path):
    with pytest.raises(InputError, match="fingerprint"):
        report(run.path, data=bags.path)
    with pytest.raises(InputError, match="not a rerun"):
        report(run.path, final=tmp_path)
    metrics = (final[0] / "metrics.json").read_text()
    (tmp_path / "config-1").mkdir()
    (tmp_path / "config-1/metrics.json").write_text(metrics.replace(run.description.fingerprint, "other"))
    with pytest.raises(InputError, match="another dataset"):
        report(run.path, final=tmp_path)
