"""The real `ray up` with the shipped cluster.yaml. The tests run in order, on one cluster."""

import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import timm
from cluster.lab import USER_ID, Host, build_bridge, new_key, run
from commands import HISTOTUNE, assert_mlflow_mirrors, histotune, search_locally, wait_until
from doc_examples import blocks
from safetensors.torch import save_file

from histotune.data_io.ingest import ingest_images
from histotune.data_io.synthetic import write_synthetic_images
from histotune.data_io.update import update
from histotune.search import cluster, export, status

pytestmark = pytest.mark.cluster
ROOT = Path(__file__).parents[2]
TRIALS = 24
SPACE = {
    "trials": TRIALS,
    "pruning": False,
    "evaluation": {"splits": 4},
    "model": {"query": "linear"},
    "training": {"epochs": 150, "precision": "float32", "learning_rate": {"log_uniform": [1e-4, 1e-2]}},
}


class Lab:
    def __init__(self, folder):
        self.folder, self.file, key = folder, folder / "cluster.yaml", new_key(folder / "key")
        self.hosts = self.head, *self.workers = [Host(folder / str(number), number, key) for number in (10, 11, 12)]
        shipped = (ROOT / "cluster.yaml").read_text()
        self.file.write_text(shipped.replace("YOUR_USER", "lab").replace("~/.ssh/histotune", str(key)))

    def up(self):
        ray_up = [Path(sys.executable).with_name("ray"), "up", "--yes", "--no-config-cache", self.file]
        run(*ray_up, cwd=ROOT, stdin=subprocess.DEVNULL)

    def finished(self, name):
        record = self.head.home / "histotune/work/runs" / name / "predictions"
        return len(list(record.glob("*.arrow")))

    def copies(self, host):
        return sorted(path.name for path in (host.home / ".cache/histotune/copies").glob("*/*"))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    build_bridge()
    with pytest.MonkeyPatch.context() as patch:
        # Ray keeps the token and the cluster's state in these.
        for name in ("HOME", "RAY_TMPDIR"):
            patch.setenv(name, str(folder))
        lab = Lab(folder)
        try:
            for host in lab.hosts:
                host.switch_on()
            lab.up()
            assert "Nodes up: 3" in histotune("cluster", "nodes", lab.file, "--wait", 600).stdout
            yield lab
        finally:
            for host in lab.hosts:
                host.switch_off()


def test_the_hosts_share_nothing_and_refuse_a_client_without_the_token(lab, bags):
    assert lab.head.shell(f"test -e {bags.path} || test -e {ROOT}/cluster.yaml || test $(id -u) = 0").returncode == 1
    connect = f"histotune/venv/bin/python -c \"import ray; ray.init('{lab.head.address}:6379')\""
    private = "RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token"
    assert lab.workers[0].shell(f"{private} {connect}").returncode == 0
    refused = lab.workers[0].shell(f"{private} RAY_AUTH_TOKEN=wrong {connect}")
    assert refused.returncode != 0
    assert "AuthenticationError" in refused.stderr
    jobs = "import urllib.request as r; r.urlopen('http://127.0.0.1:8265/api/jobs/')"
    assert "401" in lab.head.shell(f'python3 -c "{jobs}"').stderr
    with pytest.raises(urllib.error.URLError, match="refused"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{lab.head.address}:8265")


def test_an_image_search_and_a_rerun_bring_their_data_and_weights_to_every_node(lab):
    files = write_synthetic_images(lab.folder / "files", images=80)
    images = ingest_images(files.source, lab.folder / "images", labels=files.labels)
    save_file(timm.create_model("test_resnet").state_dict(), lab.folder / "model.safetensors")
    space = {
        "task": "multiscale",
        "trials": 6,
        "pruning": False,
        "evaluation": {"test": 0.2, "splits": 1},
        "model": {"backbone": "test_resnet", "weights": str(lab.folder), "image_size": 32, "crops": 1},
        "training": {
            "epochs": 3,
            "batch_size": 8,
            "learning_rate": {"log_uniform": [1e-4, 1e-2]},
            "precision": "float32",
        },
    }
    result = cluster.search(lab.file, space, images, lab.folder / "runs/tiles")
    assert [trial.state for trial in result.trials] == ["complete"] * 6
    assert result.description.dataset == str(images.path)
    assert lab.copies(lab.head) == []
    for worker in lab.workers:
        assert [name.rpartition(".")[2] for name in sorted(lab.copies(worker), key=len)] == ["images", "safetensors"]

    export(result.path, lab.folder / "best.yaml")
    histotune("rerun", "best.yaml", "--out", "final", "--cluster", lab.file, cwd=lab.folder)
    metrics = json.loads((lab.folder / "final/metrics.json").read_text())
    assert metrics["validation"] == pytest.approx(result.best.metrics, abs=1e-3)
    assert metrics["members"] == 3

    update(images, remove=[images.ids[0]])
    images.path.chmod(0o555)
    for out, options in (("again", []), ("later", ["--data", images.path, "--deploy"])):
        histotune("rerun", "best.yaml", "--out", out, "--seeds", 1, "--cluster", lab.file, *options, cwd=lab.folder)
    again, later = (json.loads((lab.folder / out / "metrics.json").read_text()) for out in ("again", "later"))
    assert [(one["dataset_version"], one["times_test_scored"]) for one in (again, later)] == [(1, 2), (2, 3)]
    assert (lab.folder / "later/deployment/model/model.json").exists()


def test_a_search_survives_the_laptop_a_worker_and_the_head(lab, bags):
    (lab.folder / "space.yaml").write_text(json.dumps(SPACE))
    out = lab.folder / "runs/bags"
    command = ["search", lab.folder / "space.yaml", "--data", bags.path, "--out", out, "--cluster", lab.file]
    with subprocess.Popen([HISTOTUNE, *command]) as laptop:
        wait_until(lambda: lab.finished("bags") >= 1 and all("bags" in lab.copies(host) for host in lab.workers))
        laptop.kill()
    # A laptop's restart also deletes what `ray up` noted there.
    (lab.folder / "ray/cluster-histotune.state").unlink()
    before = lab.finished("bags")
    wait_until(lambda: lab.finished("bags") > before)

    lab.workers[1].switch_off()
    wait_until(lambda: any(trial.lost_workers for trial in cluster.fetch(lab.file, out).trials))
    early = [trial for trial in status(out).trials if trial.state == "complete"]
    assert len(early) < TRIALS

    lab.head.switch_off()
    assert "did not answer" in histotune(*command, expect=1).stderr
    lab.head.switch_on()
    lab.up()
    histotune(*command)

    result = status(out)
    assert [(trial.number, trial.state) for trial in result.trials] == [(n, "complete") for n in range(TRIALS)]
    assert len({json.dumps(trial.config) for trial in result.trials}) == TRIALS
    assert all(trial == result.trials[trial.number] for trial in early)
    fixed = SPACE | result.trials[5].config | {"trials": 1, "baseline": False}
    assert search_locally(fixed, bags, lab.folder / "alone").trials()[0].metrics == pytest.approx(
        result.trials[5].metrics
    )
    with cluster.ui(lab.file) as address:
        assert_mlflow_mirrors(result, address)


def test_a_node_that_joins_in_mid_search_gets_work_and_the_users_code(lab, make_bags):
    late, out = lab.workers[1], lab.folder / "runs/endless"
    assert late.address in histotune("cluster", "nodes", lab.file, expect=1).stdout
    data = make_bags(seed=1).path.rename(lab.folder / "other")
    (lab.folder / "mine.py").write_text(blocks("docs/extending.md", "python")[0])
    (lab.folder / "mine.yaml").write_text(blocks("docs/extending.md", "yaml")[0])
    command = ["search", "mine.yaml", "--code", "mine.py", "--data", data, "--out", out, "--cluster", lab.file]
    with subprocess.Popen([HISTOTUNE, *command, "--trials", "5000"], cwd=lab.folder) as laptop:
        wait_until(lambda: lab.finished("endless"))
        late.switch_on()
        wait_until(lambda: "other" in lab.copies(late))
        assert "Stopped" in histotune("cluster", "stop", lab.file, out).stdout
        assert laptop.wait(60) == 1
    states = {trial.state for trial in cluster.fetch(lab.file, out).trials}
    assert "complete" in states
    assert "failed" not in states


def test_a_dataset_that_the_head_sees_at_the_same_path_is_not_uploaded(lab, make_bags):
    data = make_bags(seed=2)
    copy = shutil.copytree(data.path, lab.head.home / "copy")
    run("chown", "-R", USER_ID, copy)
    assert lab.head.shell(f"mkdir -p {data.path.parent} && mv copy {data.path}").returncode == 0
    result = cluster.search(lab.file, SPACE, data, lab.folder / "runs/shared", trials=1)
    assert result.best is not None
    assert not list(lab.head.home.glob(f"histotune/work/data/{data.fingerprint}/*/*"))


def test_a_request_that_no_node_can_meet_and_another_version_are_refused(lab, bags):
    command = ["search", "mil-quick", "--data", bags.path, "--out", lab.folder / "refused", "--cluster", lab.file]
    assert "no node has that" in histotune(*command, "--gpus", 1, expect=2).stdout
    with next(lab.workers[0].home.glob("histotune/venv/lib/*/site-packages/histotune/search/trial.py")).open(
        "a"
    ) as file:
        file.write("# edited\n")
    assert f"The node {lab.workers[0].address} has histotune" in histotune(*command, expect=2).stdout
    assert not (lab.head.home / "histotune/work/runs/refused").exists()


def test_down_stops_the_workers_too(lab):
    def running():
        return [host.shell("pgrep -x raylet").returncode == 0 for host in lab.hosts]

    assert running() == [True] * 3
    histotune("cluster", "down", lab.file)
    assert running() == [False] * 3
