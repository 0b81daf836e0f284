import pytest
import timm
import torch
from safetensors.torch import save_file


@pytest.fixture(scope="session")
def save_weights(tmp_path_factory):
    """Random weights, with batch norms that do something."""

    def save(name, seed=0):
        torch.manual_seed(seed)
        model = timm.create_model(name)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                for tensor in (module.weight, module.running_var):
                    torch.nn.init.uniform_(tensor, 0.5, 1.5)
                torch.nn.init.normal_(module.running_mean, std=0.1)
        save_file(model.state_dict(), path := tmp_path_factory.mktemp("weights") / "model.safetensors")
        return path

    return save
