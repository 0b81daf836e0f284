import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

from histotune.data_io.errors import InputError
from histotune.models.backbones.pretrained import create_trunk


def test_hub_weights_are_fetched_and_then_need_no_network(tiny, train, monkeypatch):
    recipe = tiny({"backbone": "resnet18.tv_in1k", "weights": "hub", "trainable_stages": 1})
    recipe.fetch()
    published = timm.create_model("resnet18.tv_in1k", pretrained=True).conv1.weight
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("asked the hub"))
    assert torch.equal(train(recipe).weights["trunk.conv1.weight"], published)


def test_a_failed_download_is_an_error(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"Could not download .* timm/resnet18\.tv_in1k"):
        tiny({"backbone": "resnet18.tv_in1k", "weights": "hub"}).fetch()


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_local_folder_or_file_is_loaded_whatever_its_classifier(tmp_path, name):
    state = timm.create_model(name, num_classes=7).state_dict()
    save_file(state, tmp_path / "model.safetensors")
    for source in (tmp_path, tmp_path / "model.safetensors"):
        loaded = create_trunk(name, str(source), 32).state_dict()
        # A transformer's position embedding is resampled to the image size.
        assert all(torch.equal(value, state[key]) for key, value in loaded.items() if key != "pos_embed")


@pytest.mark.parametrize("kept", ["", "conv1", "fc"])
def test_a_broken_or_partial_file_never_leaves_random_layers(tiny, tmp_path, kept):
    file = tmp_path / "model.safetensors"
    if kept:
        save_file({k: v for k, v in timm.create_model("test_resnet").state_dict().items() if kept in k}, file)
    else:
        file.write_bytes(b"cut short")
    with pytest.raises(InputError, match="does not hold the weights of test_resnet"):
        tiny({"weights": str(file)}).fetch()


def test_a_pickle_is_refused(tiny, tmp_path):
    torch.save({}, tmp_path / "model.pth")
    with pytest.raises(InputError, match=r"not a \.safetensors file"):
        tiny({"weights": str(tmp_path / "model.pth")}).fetch()
