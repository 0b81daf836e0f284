"""What clusters need, as far as one Ray node with logical GPUs can show it. `tests/cluster` has real hosts."""

import os
import socket
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from commands import assert_mlflow_mirrors, wait_until

from histotune.data_io.errors import InputError
from histotune.search import ray_session, search, ui
from histotune.search.compute.assignment import Assignment
from histotune.search.compute.jobs import TrainingJob, run_jobs
from histotune.search.compute.ray.executor import RayExecutor
from histotune.search.compute.ray.nodes import Capacity, LiveNodes, task_options
from histotune.search.compute.ray.transfer import TransferredPath
from histotune.search.planning.plan import make_plan
from histotune.search.planning.resources import Needs, Node, ResourceRequest
from histotune.spaces import load_space
from histotune.spaces.effective import effective

GB = 2**30
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", autouse=True)
def session():
    with ray_session(node=Node(cpus=4, gpus=2, memory=16 * GB)):
        yield


@pytest.mark.parametrize(("gpu_bytes", "per_gpu"), [(GB, 2), (15 * GB, 1)])
def test_small_jobs_share_each_gpu_and_large_ones_get_their_own(gpu_bytes, per_gpu):
    import ray

    class Holder:
        def device(self):
            return os.environ["CUDA_VISIBLE_DEVICES"]

    slots = Capacity(Needs(GB, gpu_bytes), LiveNodes()).slots(100)
    holders = [ray.remote(**task_options(slots))(Holder).remote() for _ in range(slots.count)]
    devices = ray.get([holder.device.remote() for holder in holders], timeout=120)
    assert Counter(devices) == {"0": per_gpu, "1": per_gpu}


def test_a_search_takes_the_gpus_unasked_and_outlasts_an_mlflow_outage(space, bags, tmp_path):
    import ray

    search(space, bags, tmp_path / "server/first", trials=1)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    server, free_gpus = [ui(tmp_path / "server", port)], []
    address = server[0].__enter__()

    def hear(update):
        free_gpus.append(ray.available_resources().get("GPU", 0))
        if update.trial and update.trial.state != "running" and update.finished == 2:
            server.pop().__exit__(None, None, None)
        if update.trial and update.trial.state != "running" and update.finished == 5:
            wait_until(lambda: "MLflow is behind" in (tmp_path / "run/search.log").read_text())
            server.append(ui(tmp_path / "server", port))
            server[0].__enter__()

    try:
        result = search(space, bags, tmp_path / "run", parallel=2, tracking_uri=address, on_update=hear)
        assert result.notes == []
        assert_mlflow_mirrors(result, address)
    finally:
        for running in server:
            running.__exit__(None, None, None)
    assert min(free_gpus) == 0


def test_a_request_that_no_node_can_meet_leaves_nothing(space, bags, tmp_path):
    with pytest.raises(InputError, match="4 cores with 2 GPUs"):
        search(space, bags, tmp_path / "run", cpus=5)
    assert not (tmp_path / "run").exists()


def test_files_are_used_in_place_or_copied_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("histotune.search.compute.ray.transfer._PIECE_BYTES", 1000)
    (folder := tmp_path / "data").mkdir()
    content = np.random.default_rng(0).bytes(7500)
    (folder / "data.arrow").write_bytes(content)
    shared = TransferredPath.of(folder)
    assert shared.here() == folder

    # To this node the file now looks like another one of the same name.
    os.utime(folder / "data.arrow", (0, 0))
    with pytest.raises(OSError, match="does not match its hash"):
        replace(shared, hashes=("0",)).here()
    copy = shared.here()
    assert (copy != folder, (copy / "data.arrow").read_bytes()) == (True, content)
    (folder / "data-2.arrow").write_bytes(content[:10])
    grown = TransferredPath.of(folder)
    (folder / "data.arrow").unlink()
    assert (grown.here() / "data.arrow").samefile(copy / "data.arrow")
    assert shared.here() == copy
    assert set(copy.parents[1].glob("*/data")) == {copy, grown.here()}


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-aws.yaml"])
def test_the_cluster_files_are_valid_and_need_the_token(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / name).read_bytes()))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    commands = [command for key, value in config.items() if key.endswith("_commands") for command in value]
    assert all("cluster-node.sh" in command for command in commands)


def test_a_training_outside_a_search_starts_again_when_its_worker_dies(space, bags, tmp_path):
    class DiesOnce(Assignment):
        def on_this_worker(self, threads, gpu_share):
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)
            return self

    plan = make_plan(load_space(space), bags, ResourceRequest(parallel=1))
    job = TrainingJob(DiesOnce(**vars(Assignment.of(plan))), effective(plan.space.baseline()))
    with RayExecutor(None) as executor:
        (members,) = run_jobs(executor, [job], plan.needs)
    assert ([member.split for member in members], (tmp_path / "died").exists()) == ([0, 1, 2, 3], True)
