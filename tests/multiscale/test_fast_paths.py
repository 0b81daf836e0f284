from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
from torch import nn

from histotune.models.backbones.backbone import Backbone
from histotune.models.backbones.convolution import use_cpu_convolutions
from histotune.models.multiscale.cache import RowCache
from histotune.models.multiscale.checkpointing import Checkpointing


def force(monkeypatch, views, whole_views):
    monkeypatch.setattr(Checkpointing, "within", lambda *_: Checkpointing(views, whole_views, 0))


@pytest.mark.parametrize("stages", ["all", 2, 0])
@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_cutting_and_folding_keep_timms_features(name, stages):
    trunk = timm.create_model(name, num_classes=0)
    pixels = torch.rand(2, 3, 160, 160) * 255
    mean, deviation = (torch.tensor(trunk.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        trunk(torch.randn_like(pixels) + 1)  # Moves the batch-norm statistics from their trivial start.
        expected = trunk.eval()((pixels / 255 - mean) / deviation)
    backbone = Backbone(trunk, stages, torch.randn_like(pixels), torch.float32).for_inference()
    features = backbone.trainable_part(backbone.frozen_part(pixels))
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-3)
    assert stages == 0 or not any(isinstance(each, nn.BatchNorm2d) for each in backbone.trunk.modules())


def test_only_the_last_stage_changes(tiny, train):
    short, long = (train(tiny({"trainable_stages": 1}, {"epochs": n})).weights for n in (1, 2))
    changed = {name.split(".")[1] for name in short if not torch.equal(short[name], long[name])}
    assert changed == {"layer4", "join", "classify", "encoding", "auxiliary"}


@pytest.mark.parametrize("augmentation", [[{"name": "none"}], [{"name": "flips"}]], ids=str)
def test_cached_stages_equal_the_uncached_path(tiny, train, monkeypatch, augmentation):
    force(monkeypatch, 0, False)
    settings = {"epochs": 2, "precision": "float32", "optimiser": "sgd", "learning_rate": 0.01}
    recipe = tiny({"trainable_stages": 1}, settings, augmentation=augmentation)
    uncached = train(tiny({"trainable_stages": 1}, settings | {"memory_gb": 0.1}, augmentation=augmentation))
    np.testing.assert_allclose(train(recipe).logits, uncached.logits, atol=1e-4)

    passes, frozen_part = [], Backbone.frozen_part
    monkeypatch.setattr(Backbone, "frozen_part", lambda s, x: passes.append(x is s.probe) or frozen_part(s, x))
    np.testing.assert_allclose(train(recipe).logits, uncached.logits, atol=1e-4)
    assert all(passes), "a second trial sent images through the frozen stages"


def test_other_frozen_weights_do_not_share_cached_stages(tiny, train, images):
    recipe = tiny({"trainable_stages": 1})
    train(recipe, seed=5)
    second = train(recipe, seed=6)
    fresh = recipe.infer(second.weights, 2, images, np.arange(16, 24), "cpu")
    np.testing.assert_allclose(second.logits, fresh.logits, atol=1e-5)


def test_the_cache_keeps_to_its_budget_and_drops_earlier_sessions_first():
    cache, computed = RowCache(), []

    def rows(key, *numbers):
        computed.clear()
        found = cache.rows(key, np.array(numbers), lambda n: computed.extend(n) or torch.tensor(n)[:, None])
        assert found[:, 0].tolist() == list(numbers)
        assert cache.nbytes <= 24
        return computed

    cache.start_session(24)
    assert rows("a", 0, 1, 2, 3) == [0, 1, 2, 3]
    assert rows("a", 3, 2, 1, 0) == [3]
    cache.start_session(24)
    assert rows("b", 7) == [7]
    assert rows("b", 7) == []
    assert rows("a", 0) == [0]


@pytest.mark.parametrize("model", [{}, {"trainable_stages": 2}, {"backbone": "test_vit"}], ids=str)
def test_checkpointing_changes_nothing(tiny, train, monkeypatch, model):
    expected = train(tiny(model)).weights
    for plan in [(2, False), (3, True)]:
        force(monkeypatch, *plan)
        torch.testing.assert_close(train(tiny(model)).weights, expected, atol=0, rtol=0)


def test_checkpointing_starts_only_when_needed():
    plans = [Checkpointing.within(budget, view_bytes=100, views=3) for budget in (400, 300, 160, 100)]
    assert [(p.views, p.whole_views) for p in plans] == [(0, False), (1, False), (3, False), (3, True)]


@pytest.mark.parametrize("geometry", [(1, 1, 0), (1, 2, 0), (3, 1, 1), (3, 2, 1), ((1, 3), (2, 1), (0, 1))])
@pytest.mark.parametrize("side", [7, 24])
def test_the_cpu_convolution_has_torchs_gradients(geometry, side):
    plain = nn.Conv2d(4, 6, *geometry, bias=False)
    fast = deepcopy(plain)
    use_cpu_convolutions(fast)
    images = torch.randn(2, 4, side, side + 1, requires_grad=True)
    ours, theirs = (torch.autograd.grad(c(images).square().sum(), [images, c.weight]) for c in (fast, plain))
    for found, expected in zip(ours, theirs, strict=True):
        assert 0 < (found - expected).norm() < 0.02 * expected.norm()
