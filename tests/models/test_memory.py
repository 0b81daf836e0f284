import resource

import numpy as np
import psutil
import pytest
import torch

from histotune.data_io.writer import Item, write_dataset
from histotune.models import memory
from histotune.models.mil import store
from histotune.search.planning.resources import local_node

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("line", "job", "limit", "unlimited", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "max", "anon 1000\nfile 3000\n"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", 2**62, "total_rss 1000\ntotal_cache 3000\n"),
    ],
    ids=["v2", "v1"],
)
def test_a_jobs_cgroup_caps_memory(tmp_path, monkeypatch, line, job, limit, unlimited, stat):
    for folder, size in ((tmp_path / job, 5000), (tmp_path / job / "step", unlimited)):
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{size}\n")
        (folder / "memory.stat").write_text(stat)
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.available_memory() == local_node().memory == 4000
    assert store.resident_budget(CPU) <= 2000


def test_the_rlimit_caps_one_process_and_not_the_node(monkeypatch):
    limits = {resource.RLIMIT_DATA: psutil.Process().memory_info().data + 2**24}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits.get(kind, resource.RLIM_INFINITY),) * 2)
    assert store.resident_budget(CPU) < 2**25 < local_node().memory


def test_bags_stream_if_their_copy_cannot_be_allocated(tmp_path, monkeypatch):
    dataset = write_dataset(tmp_path / "data", "bags", [Item("s", "p", "a", np.ones((2, 3), np.float32))])
    monkeypatch.setattr(store, "ResidentStore", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert store.open_store(dataset, torch.float32, CPU).read(torch.tensor([1])).tolist() == [[1, 1, 1]]


def test_the_gpus_ways_of_running_out_count_as_that_and_its_other_faults_do_not():
    assert memory.is_out_of_memory(RuntimeError("CUDA error: out of memory"))
    assert memory.is_out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"))
    assert not memory.is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))
