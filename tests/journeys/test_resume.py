import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import psutil
import pytest
from commands import HISTOTUNE, assert_mlflow_mirrors, histotune, search_locally, wait_until

from histotune.search import status
from histotune.spaces.yaml_file import dump_documents

TRIALS = 24


class Search:
    """One command, started again and again. A variable marks every process that descends from it."""

    def __init__(self, space, dataset, folder):
        self.space = space | {"trials": TRIALS, "sampler": "random", "pruning": False}
        self.space["training"] = space["training"] | {"epochs": 8}
        (folder / "space.yaml").write_text(dump_documents(self.space))
        self.run = folder / "runs" / "run"
        self.arguments = ["search", folder / "space.yaml", "--data", dataset.path, "--out", self.run]
        self.environment = os.environ | {"TEST_MARK": uuid.uuid4().hex}

    def start(self):
        return subprocess.Popen([HISTOTUNE, *self.arguments], env=self.environment, stderr=subprocess.PIPE, text=True)

    def finished(self):
        trials = status(self.run).trials if self.run.exists() else []
        return {trial.number: (trial.started, trial.metrics) for trial in trials if trial.state != "running"}

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_MARK") == self.environment["TEST_MARK"]:
                    found.append(process)
        return found


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties Ray's processes to a killed parent")
def test_a_search_that_is_killed_at_several_moments_ends_whole(space, bags, tmp_path):
    search, finished = Search(space, bags, tmp_path), {}
    moments = [
        (signal.SIGKILL, search.run.exists),
        (signal.SIGKILL, lambda: any(search.run.parent.glob(".mlflow-*/mlflow.db"))),
        (signal.SIGKILL, lambda: len(search.finished()) >= len(finished) + 3),
        (signal.SIGINT, lambda: len(search.finished()) >= len(finished) + 3),
    ]
    for interruption, has_come in moments:
        with search.start() as command:
            wait_until(has_come)
            everything = psutil.Process(command.pid).children(recursive=True)
            command.send_signal(interruption)
            assert "Traceback" not in command.communicate(timeout=120)[1]
        assert command.returncode == (130 if interruption == signal.SIGINT else -signal.SIGKILL)
        wait_until(lambda everything=everything: not search.processes() and not any(map(is_alive, everything)), 20)
        assert finished.items() <= search.finished().items()
        finished = search.finished()
    assert 6 <= len(finished) < TRIALS

    with search.start() as command:
        wait_until(lambda: len(search.finished()) > len(finished))
        workers = [
            child
            for child in psutil.Process(command.pid).children(recursive=True)
            if "ray::Worker" in child.name() + " ".join(child.cmdline())
        ]
        workers[0].kill()
        wait_until(lambda: len(search.finished()) == TRIALS)
        command.kill()
    histotune(*search.arguments, env=search.environment)
    wait_until(lambda: not search.processes(), 20)

    result = status(search.run)
    assert finished.items() <= search.finished().items()
    undisturbed = search_locally(search.space, bags, tmp_path / "undisturbed").trials()
    assert [(trial.state, trial.config) for trial in result.trials] == [
        ("complete", trial.config) for trial in undisturbed
    ]
    for ours, theirs in zip(result.trials, undisturbed, strict=True):
        assert ours.metrics["nll"] == pytest.approx(theirs.metrics["nll"], rel=1e-4)
    assert_mlflow_mirrors(result)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
