"""Here because it needs a mount namespace of its own."""

import json
import subprocess

import pytest
from cluster.lab import run
from commands import HISTOTUNE, assert_mlflow_mirrors, histotune, wait_until

from histotune.search import status

pytestmark = pytest.mark.cluster


def test_a_full_disk_stops_the_search_and_loses_no_finished_trial(space, bags, tmp_path):
    (tmp_path / "space.yaml").write_text(json.dumps(space | {"trials": 60}))
    run("ip", "link", "set", "lo", "up")
    (disk := tmp_path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk)
    command = ["search", tmp_path / "space.yaml", "--data", bags.path, "--out", disk / "run", "--parallel", "1"]
    with subprocess.Popen([HISTOTUNE, *command], stderr=subprocess.PIPE, text=True) as search:
        wait_until(lambda: (disk / "run/predictions/00002.arrow").exists())
        with pytest.raises(OSError, match="No space left"):
            (disk / "filler").write_bytes(bytes(2**24))
        errors = search.communicate(timeout=300)[1]
    assert search.returncode == 1
    assert "Traceback" not in errors
    (disk / "filler").unlink()
    kept = [trial for trial in status(disk / "run").trials if trial.state != "running"]
    assert len(kept) >= max(2, errors.count("] trial "))

    histotune(*command)
    result = status(disk / "run")
    assert (len(result.trials), result.trials[: len(kept)]) == (60, kept)
    assert_mlflow_mirrors(result)
