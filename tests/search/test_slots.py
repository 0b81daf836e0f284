import pytest

from histotune.data_io.errors import InputError
from histotune.search.planning.resources import Needs, Node, ResourceRequest, local_node, share_out

GB = 2**30
SERVER = Node(cpus=32, gpus=4, memory=256 * GB, gpu_memory=24 * GB)
LAPTOP = Node(cpus=8, gpus=0, memory=16 * GB)


@pytest.mark.parametrize(
    ("nodes", "jobs", "needs", "expected"),
    [
        ([LAPTOP], 100, Needs(GB), (8, 1, 0)),
        ([LAPTOP], 2, Needs(GB), (2, 4, 0)),
        ([LAPTOP], 100, Needs(7 * GB), (2, 4, 0)),
        ([LAPTOP], 100, Needs(99 * GB), (1, 8, 0)),
        ([LAPTOP, SERVER], 100, Needs(GB, 2 * GB), (16, 2, 0.25)),
        ([SERVER], 100, Needs(GB, 8 * GB), (12, 2, 0.3333)),
        ([SERVER], 100, Needs(GB, 30 * GB), (4, 8, 1)),
        ([Node(8, 1, 20 * GB, 24 * GB), Node(8, 1, 19 * GB, 24 * GB)], 100, Needs(30 * GB, GB), (2, 8, 1)),
        ([SERVER], 4, Needs(GB, 2 * GB), (4, 8, 1)),
        ([SERVER, Node(8, 1, 64 * GB, 8 * GB)], 100, Needs(GB, 4 * GB), (10, 4, 0.5)),
        ([LAPTOP, SERVER], 100, Needs(GB, GB, ResourceRequest(gpus=0)), (40, 1, 0)),
        ([SERVER], 100, Needs(GB, GB, ResourceRequest(parallel=2)), (2, 16, 1)),
        ([SERVER], 100, Needs(GB, GB, ResourceRequest(cpus=3, gpus=0.1)), (10, 3, 0.1)),
    ],
)
def test_slots_fill_the_nodes_as_far_as_memory_allows(nodes, jobs, needs, expected):
    slots = share_out(nodes, jobs, needs)
    assert (slots.count, slots.cpus, slots.gpus) == expected


@pytest.mark.parametrize("options", [{"gpus": 1}, {"cpus": 9}, {"gpus": 2}, {"gpus": -1}, {"parallel": 0}])
def test_a_request_that_cannot_be_met_is_refused(options):
    with pytest.raises(InputError, match="--"):
        share_out([LAPTOP], 10, Needs(GB, request=ResourceRequest(**options)))


def test_a_gpu_whose_driver_is_too_old_is_not_offered(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert (local_node().gpus, local_node().unusable_gpus) == (0, 2)
