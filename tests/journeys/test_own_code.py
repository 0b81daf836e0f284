"""The example of docs/extending.md, as it is written."""

import shutil

import pytest
from commands import histotune
from doc_examples import blocks, commands_of

from histotune.search import status

(CODE,), (SPACE,) = (blocks("docs/extending.md", language) for language in ("python", "yaml"))
SHORT = ["--set", "training.epochs=1", "--set", "evaluation.splits=2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, bags):
    folder = tmp_path_factory.mktemp("own")
    shutil.copytree(bags.path, folder / "data/cohort")
    (folder / "mine.py").write_text(CODE)
    (folder / "mine.yaml").write_text(SPACE)
    for arguments in commands_of("docs/extending.md"):
        histotune(*arguments, *(SHORT if arguments[0] == "search" else ()), cwd=folder)
    return folder


def test_the_example_is_short_and_goes_from_search_to_predictions(folder, bags):
    assert len(CODE.splitlines()) < 40
    trials = status(folder / "runs/mine").trials
    assert {trial.state for trial in trials} <= {"complete", "pruned"}
    assert {trial.config["model"]["name"] for trial in trials} == {"top_mean"}
    assert "blank" in str(trials[-1].config["augmentation"])
    assert len((folder / "mine.csv").read_text().splitlines()) == len(bags) + 1


def test_a_model_runs_no_code_by_itself_and_refuses_changed_code(folder, tmp_path):
    (tmp_path / "mine.py").write_text(CODE.replace("highest.mean", "highest.sum"))
    predict = ["predict", "mine-final", "data/cohort", "--out", tmp_path / "again.csv"]
    for code in ([], ["--code", tmp_path / "mine.py"]):
        assert "--code mine-final/model/code/mine.py" in histotune(*predict, *code, cwd=folder, expect=2).stderr
    histotune(*predict, "--code", "mine-final/model/code/mine.py", cwd=folder)
    assert (tmp_path / "again.csv").read_text() == (folder / "mine.csv").read_text()


def test_a_search_does_not_resume_with_changed_code(folder, tmp_path):
    (tmp_path / "mine.py").write_text(CODE.replace("highest.mean", "highest.sum"))
    search = ["search", "mine.yaml", "--data", "data/cohort", "--out", "runs/mine", "--code", tmp_path / "mine.py"]
    assert "your own code differs" in histotune(*search, *SHORT, cwd=folder, expect=2).stderr
