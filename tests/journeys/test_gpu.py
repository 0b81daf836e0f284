"""Whole journeys through `--local` on a GPU, beside the same on the CPU. They need no Ray."""

import numpy as np
import pytest
import timm
import torch
from commands import search_locally
from safetensors.torch import save_file
from slides.scans import section, write_slide

from histotune.search import demo, evaluate, export, ingest_slides, predict, rerun, status

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.fixture(scope="module")
def cohorts(make_bags):
    """For development and external: a class of a fifth, two slides a patient and four hospitals."""
    shape = {"slides": 2, "site": lambda patient: "ABCD"[patient % 4], "relabel": lambda _, label: int(label == 0)}
    return [make_bags(patients=60, classes=5, signal=2, seed=seed, **shape) for seed in (0, 1)]


def test_a_search_scores_its_trials_as_on_the_cpu(cohorts, space, tmp_path):
    space |= {"sampler": "random", "pruning": False}
    before = gpu_allocations()
    on_cpu = search_locally(space, cohorts[0], tmp_path / "cpu", gpus=0).trials()
    assert gpu_allocations() == before
    on_gpu = search_locally(space, cohorts[0], tmp_path / "gpu").trials()
    assert gpu_allocations() > before
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        assert found.config == expected.config
        assert found.metrics["nll"] == pytest.approx(expected.metrics["nll"], abs=0.01)


def test_every_network_is_searched_and_the_winner_repeats_its_scores(cohorts, tmp_path):
    short = ["trials=24", "sampler=random", "training.epochs=3", "baseline.training.epochs=3"]
    run = search_locally("mil", cohorts[0], tmp_path / "run", short)
    assert {trial.state for trial in run.trials()} == {"complete", "pruned"}
    export(run.path, tmp_path / "best.yaml")
    (final,) = rerun(tmp_path / "best.yaml", tmp_path / "final", seeds=1, local=True, cpus=1)
    assert final.metrics["validation"] == pytest.approx(status(run.path).best.metrics)
    assert evaluate(final.path, cohorts[1])["metrics"]["auc"] > 0.75


def test_an_image_search_ends_in_a_model(tmp_path):
    result, best = demo(tmp_path, "multiscale", local=True)
    (final,) = rerun(best, tmp_path / "final", seeds=1, local=True, cpus=1)
    assert final.metrics["validation"] == pytest.approx(result.best.metrics, abs=1e-3)
    assert final.metrics["validation"]["auc"] > 0.75


@pytest.mark.parametrize("encoder", ["test_resnet", "test_vit"])
def test_slides_give_the_cpus_features_and_heatmaps(encoder, tmp_path, monkeypatch):
    for number in range(12):
        write_slide(tmp_path / f"slides/{'ab'[number % 2]}/{number}.tif", section(512, 64, number))
    save_file(timm.create_model(encoder).state_dict(), weights := tmp_path / "weights.safetensors")
    options = {"encoder": encoder, "weights": weights, "patch_size": 32, "precision": "float32", "local": True}
    before = gpu_allocations()
    on_gpu = ingest_slides(tmp_path / "slides", tmp_path / "gpu", grid=True, **options)
    assert gpu_allocations() > before
    config = {"evaluation": {"splits": 2, "group_by": "item"}, "training": {"epochs": 2}}
    rerun(config, tmp_path / "final", data=on_gpu, seeds=1, local=True, cpus=1)
    predict(tmp_path / "final", tmp_path / "slides/a/0.tif", heatmaps=tmp_path / "maps", local=True)
    assert (tmp_path / "maps/0.geojson").exists()

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    expected = ingest_slides(tmp_path / "slides", tmp_path / "cpu", grid=True, **options).array(0)
    np.testing.assert_allclose(on_gpu.array(0), expected, rtol=0, atol=1e-3 * np.abs(expected).max())
