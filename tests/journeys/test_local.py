"""`--local`, and the rules that keep Ray out of its way."""

import json
import os
import re

import pytest
import torch
from commands import histotune
from doc_examples import ROOT

from histotune.data_io.errors import InputError
from histotune.search import rerun, search, status
from histotune.search.compute.local import LocalExecutor
from histotune.search.planning.resources import Needs, use_slot


def test_the_journey_works_where_ray_is_not_installed(bags, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    without_ray = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    command = ["search", "mil-quick", "--data", bags.path, "--out", "run", "--trials", 2, "--set", "training.epochs=2"]
    assert "Add --local" in histotune(*command, expect=2, **without_ray).stderr
    histotune(*command, "--local", "--cpus", 1, **without_ray)
    histotune("export", "run", "--out", "best.yaml", **without_ray)
    histotune("rerun", "best.yaml", "--out", "final", "--seeds", 1, "--local", "--cpus", 1, **without_ray)
    metrics = json.loads((tmp_path / "final/metrics.json").read_text())
    assert metrics["validation"] == pytest.approx(status(tmp_path / "run").best.metrics)


@pytest.mark.parametrize(("option", "value"), [("parallel", 2), ("address", "auto"), ("cpus", 10**4)])
def test_an_option_that_a_plain_loop_cannot_honour_is_refused(space, bags, tmp_path, option, value):
    with pytest.raises(InputError, match=f"--{option}"):
        search(space, bags, tmp_path / "run", local=True, **{option: value})
    with pytest.raises(InputError, match=f"--{option}"):
        rerun({"training": {"epochs": 1}}, tmp_path / "final", data=bags, local=True, **{option: value})
    assert not list(tmp_path.iterdir())


def test_the_callers_threads_are_given_back():
    before, needs = torch.get_num_threads(), Needs(2**20)
    during = LocalExecutor().map(lambda job, slots: use_slot(job, 0) and torch.get_num_threads(), [before + 1], needs)
    assert (list(during), torch.get_num_threads()) == ([(before + 1, before + 1)], before)


def test_rays_internals_are_used_in_one_file():
    """import-linter sees only the top of an outside package."""
    sources = (path for package in ("cli", "search") for path in (ROOT / package).rglob("*.py"))
    users = [path for path in sources if re.search(r"\bray\.(\w+\.)*(_[a-z]|scripts)", path.read_text("utf-8"))]
    assert users == [ROOT / "search/compute/ray/private.py"]
