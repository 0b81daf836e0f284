import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from pydantic import ValidationError

from histotune.models.multiscale.network import Heads, MultiscaleModel
from histotune.models.multiscale.optimisation import MultiscaleTraining
from histotune.models.multiscale.trainer import ImageTrainer
from histotune.models.task import Context, Diverged, Split

SWITCHES = {
    "model": [
        {"crops": 0},
        {"crop_ratio": 0.5},
        {"crop_centre": "jitter"},
        {"consistency_weight": 0},
        {"consistency_weight": 5},
        {"auxiliary_weight": 1},
        {"modality_encoding": False},
        {"trainable_stages": 1},
        {"image_size": 48},
        {"head_width": 16},
    ],
    "augmentation": [{"name": "flips"}, {"name": "mixup"}, {"name": "colour_jitter"}],
    "calibration": [{"label_smoothing": 0.2}, {"entropy_penalty": 1}, {"mmce": 5}, {"dca": 5}],
    "training": [
        {"optimiser": "sgd"},
        {"weight_decay": 0.1},
        {"head_rate_factor": 10},
        {"beta1": 0.5},
        {"beta2": 0.5},
        {"schedule": "cosine"},
        {"warmup": 0.5},
        {"batch_size": 4},
    ],
}


@pytest.fixture(scope="module")
def reference(tiny, train):
    return train(tiny())


@pytest.mark.parametrize(("part", "change"), [(p, c) for p in SWITCHES for c in SWITCHES[p]], ids=str)
def test_each_switch_changes_what_is_trained(tiny, train, reference, part, change):
    assert not np.array_equal(train(tiny(**{part: change})).logits, reference.logits)


def test_it_learns_and_reports_every_epoch(tiny, images):
    split = Split(3, np.arange(16), np.arange(16, 24))
    reports = list(tiny(training={"epochs": 12}).train(images, [split], Context(0, 16)))
    assert [(each.split, each.fraction) for each in reports] == [(3, epoch / 12) for epoch in range(1, 13)]
    assert reports[-1].logits.argmax(1).tolist() == [0, 1] * 4
    assert reports[-1].diagnostics["training_loss"] < reports[0].diagnostics["training_loss"] / 2
    assert 0 < reports[-1].diagnostics["auxiliary_entropy"] <= np.log(2)
    assert reports[-1].weights is None


@pytest.mark.parametrize(
    ("backbone", "stages"),
    [("test_resnet", "all"), ("test_resnet", 2), ("test_resnet", 0), ("test_vit", "all"), ("test_vit", 1)],
)
def test_saved_weights_give_the_held_out_logits(tiny, train, images, backbone, stages):
    recipe = tiny({"backbone": backbone, "trainable_stages": stages})
    last = train(recipe)
    weights = safetensors.torch.load(safetensors.torch.save(last.weights))
    elsewhere = tiny({"backbone": backbone, "trainable_stages": stages, "weights": "no/such/folder"})
    inference = elsewhere.infer(weights, 2, images, np.arange(16, 24), "cpu")
    np.testing.assert_allclose(inference.logits, last.logits, atol=1e-5)
    assert inference.embeddings.shape == (8, 512)


def test_randomness_comes_from_seed_and_split_alone(tiny, train):
    recipe = tiny({"crop_centre": "jitter"}, augmentation=[{"name": "flips"}, {"name": "mixup"}])
    first = train(recipe).logits
    state = torch.manual_seed(123).get_state()
    assert np.array_equal(train(recipe).logits, first)
    assert torch.equal(torch.get_rng_state(), state)
    assert not np.array_equal(train(recipe, seed=1).logits, first)
    assert not np.array_equal(train(recipe, split=1).logits, first)


def test_held_out_labels_are_not_used(tiny, train, reference, make_images):
    assert np.array_equal(train(tiny(), dataset=make_images("ab" * 8 + "ba" * 4)).logits, reference.logits)


def test_a_short_training_part_redraws_items(tiny, train):
    batches, views = 5, 3
    assert train(tiny(), epoch_size=40).weights["trunk.bn1.num_batches_tracked"] == batches * views


def test_divergence_is_reported(tiny, train):
    with pytest.raises(Diverged):
        train(tiny(training={"learning_rate": 1e30}))


def test_the_head_equals_the_papers_convolution_before_pooling():
    heads, maps = Heads(MultiscaleModel(), 4, 2), torch.randn(3, 5, 4, 2, 2)
    encoded = torch.cat([maps, heads.encoding.view(3, 1, 8, 1, 1).expand(-1, 5, -1, 2, 2)], dim=2)
    convolved = torch.conv2d(torch.cat(list(encoded), 1), heads.join.weight[..., None, None], heads.join.bias)
    torch.testing.assert_close(heads.embed(maps.mean((3, 4))), convolved.mean((2, 3)))


def test_the_schedule_rises_and_falls():
    training = MultiscaleTraining(schedule="cosine", warmup=0.25)
    assert [training.rate_share(step, 4) for step in range(4)] == pytest.approx([0.5, 1, 0.75, 0.25])


@pytest.mark.parametrize("model", [{"crops": 0}, {"trainable_stages": 0}], ids=str)
def test_ignored_fields_have_no_effect(tiny, train, model):
    others = {"crop_ratio": 0.5, "crop_centre": "jitter", "modality_encoding": False}
    others |= {"consistency_weight": 0, "auxiliary_weight": 2}
    changes = {field: others[field] for field in tiny(model).model.ignored()}
    assert changes
    assert np.array_equal(train(tiny(model | changes)).logits, train(tiny(model)).logits)


def test_an_unknown_backbone_is_refused_with_the_nearest_name():
    with pytest.raises(ValidationError, match=r"nearest name is 'resnet50\.tv_in1k'"):
        MultiscaleModel(backbone="resnet50.tv_in1")


def test_the_default_recipe_needs_no_timm():
    code = "import sys, histotune.models.multiscale.recipe as r; r.MultiscaleRecipe(); print(*sys.modules)"
    assert "timm" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_out_of_memory_starts_again_on_a_smaller_budget_with_the_same_result(tiny, train, reference, monkeypatch):
    run, budgets = ImageTrainer.run, []

    def run_if_small(trainer):
        budgets.append(trainer.share_of_memory)
        if len(budgets) == 1:
            raise torch.OutOfMemoryError
        return run(trainer)

    monkeypatch.setattr(ImageTrainer, "run", run_if_small)
    np.testing.assert_array_equal(train(tiny()).logits, reference.logits)
    assert budgets[1] < budgets[0]
