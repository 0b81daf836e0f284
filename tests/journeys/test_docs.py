"""The manual's commands and programs as they are written, on small files and with short searches.

test_own_code.py runs those of extending.md. Those of cluster.md and results.md are only parsed here.
"""

import re
import shutil
import socket
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import timm
from doc_examples import ROOT, blocks, commands_of
from safetensors.torch import save_file
from slides.scans import section, write_slide
from typer.main import get_command
from typer.testing import CliRunner

from histotune.cli.main import app
from histotune.data_io.dataset import Dataset
from histotune.data_io.ingest import ingest_features
from histotune.data_io.synthetic import write_synthetic_features, write_synthetic_images
from histotune.search import ray_session, status
from histotune.search.planning.resources import Node
from histotune.spaces import load_space
from histotune.spaces.yaml_file import parse_documents

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Features and their table, as the README expects them."""
    folder = write_synthetic_features(tmp_path_factory.mktemp("docs") / "work", patients=20).labels.parent
    with ray_session(node=Node(1, 0, 8 * 2**30)):
        yield folder


@pytest.fixture
def here(folder, tmp_path):
    with chdir(shutil.copytree(folder, tmp_path / "work")):
        yield


def run(page, **more):
    """`more` has further arguments by command."""
    short = ["--trials", "2", "--set", "training.epochs=1", "--set", "evaluation.splits=2"]
    more = {"search": short, "rerun": ["--seeds", "1"]} | more
    for arguments in commands_of(page):
        result = CliRunner().invoke(app, arguments + more.get(arguments[0], []), catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_every_space_loads_and_every_link_leads_somewhere(page):
    for arguments in commands_of(page):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        # `--code` runs its file as it is parsed.
        with mock.patch("histotune.spaces.load_code"):
            command.make_context("histotune", arguments)
    for space in [] if page == "docs/extending.md" else blocks(page, "yaml"):
        load_space(*parse_documents(space.encode(), page))
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", (ROOT / page).read_text("utf-8")):
        target = (ROOT / page).parent / (path or Path(page).name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme(here):
    run("README.md")
    assert Path("runs/cohort/report/report.html").exists()
    assert Path("final/model/model.json").exists()


def test_data(here):
    table = pd.read_csv("labels.csv")
    table.rename(columns={"label": "subtype"}).to_csv("labels.csv", index=False)
    table[["slide_id", "patient_id"]].to_csv("slides.csv", index=False)
    table[["patient_id", "label"]].drop_duplicates().set_axis(["patient_id", "TP53"], axis=1).to_excel(
        "clinical.xlsx", index=False
    )
    for number, image in enumerate(sorted(write_synthetic_images("drawn", images=8).source.iterdir())):
        (target := Path("xrays", ("train", "test")[number // 6], "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        image.rename(target / f"person{number % 7}_{number}.png")
    run("docs/data.md")
    exec(*blocks("docs/data.md", "python"), {})
    assert Dataset("data/tp53").fingerprint == Dataset("data/lung").fingerprint
    assert len(Dataset("data/xrays").folds[0].train) == 5


def test_spaces_searching_final_models_and_the_report(here):
    ingest_features("features", "data/lung", labels="labels.csv")
    other = write_synthetic_features("other", patients=10, seed=1)
    ingest_features(other.source.rename("new-features"), "data/external", labels=other.labels)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with mock.patch("signal.pause"):
        for page in ("spaces", "searching", "final-models", "report"):
            run(f"docs/{page}.md", ui=["--port", str(port)])
    exec(*blocks("docs/final-models.md", "python"), {})
    assert status("runs/short").description.space["objective"] == ["auc", "ece"]
    assert len(pd.read_csv("predictions.csv")) == 12
    assert "t-SNE of the features" in Path("runs/lung/report/report.html").read_text("utf-8")


def test_a_whole_study(here):
    table = pd.read_csv("labels.csv").rename(columns={"label": "msi"}).assign(stage="II")
    table.to_csv("clinical.csv", index=False)
    table.assign(stage="III").to_csv("corrected.csv", index=False)
    Path("new-features").mkdir()
    shutil.move(min(Path("features").iterdir()), "new-features")
    run("docs/study.md")
    assert (len(Dataset("data/stomach@1")), len(Dataset("data/stomach"))) == (23, 24)


def test_slides(here):
    for number in range(11):
        write_slide(Path("scans" if number < 10 else "new-scans", f"{number}.tif"), section(256, 32, number), 0.345)
    pd.DataFrame({"slide_id": range(10), "patient": list("ABCDEFGHIJ"), "label": list("ab") * 5}).to_csv(
        "labels.csv", index=False
    )
    save_file(timm.create_model("test_resnet").state_dict(), "model.safetensors")
    run("docs/slides.md", ingest=["--encoder", "test_resnet", "--weights", "model.safetensors", "--patch-size", "32"])
    assert Path("data/thyroid/slides.html").exists()
    assert Path("heatmaps/10.evidence.png").exists()


def test_the_python_api(here, capsys):
    (program,) = blocks("docs/python-api.md", "python")
    exec(program.replace("trials=20", "trials=2, overrides=['evaluation.splits=4']"), {})
    assert "Expect AUC" in capsys.readouterr().out
