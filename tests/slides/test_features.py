"""Encoders, stain normalisation and the extraction of one slide."""

import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from slides.plain_loop import cosines, plain_features, plain_resnet18
from slides.scans import section, tissue, write_slide
from timm.data import create_transform, resolve_data_config
from timm.layers import SwiGLUPacked

from histotune.data_io.errors import InputError
from histotune.data_io.slides.resolution import GivenMpp
from histotune.data_io.sources import BadFileError
from histotune.models.encoders.catalogue import load_trunk
from histotune.models.encoders.encoder import Encoder
from histotune.models.encoders.fusion import FusedConvolution
from histotune.models.encoders.stain import Macenko
from histotune.search.slides.extract import extract
from histotune.search.slides.settings import Extraction


def encoder_of(name, weights, size, precision="float32"):
    return Encoder(load_trunk(name, weights and str(weights), size), size, precision)


@pytest.fixture(scope="module")
def tiny(save_weights):
    return encoder_of("test_resnet", save_weights("test_resnet"), 64)


def test_features_equal_those_of_the_plain_loop(save_weights, tmp_path):
    weights, path = save_weights("resnet18"), write_slide(tmp_path / "a.tif", section(), 0.25)
    encoder = encoder_of("resnet18.tv_in1k", weights, 64)
    assert any(isinstance(module, FusedConvolution) for module in encoder._backbone._frozen_trunk.modules())
    ours = extract(path, GivenMpp(), Extraction(patches=11, patch_size=64), encoder)
    assert ours.facts.side == 88
    plain = plain_features(plain_resnet18(weights), path, ours.xy, 88, 64)
    np.testing.assert_allclose(ours.features, plain, atol=1e-5 * plain.max())


def test_the_default_encoder_on_a_real_slide(real_data):
    path, settings = real_data / "slides/CMU-1-Small-Region.svs", Extraction(patches=8)
    exact, rounded = (
        extract(path, GivenMpp(), settings, encoder_of(settings.encoder, None, 256, precision))
        for precision in ("float32", "bfloat16")
    )
    plain = plain_features(plain_resnet18(), path, exact.xy, 177)
    np.testing.assert_allclose(exact.features, plain, atol=1e-4)
    assert cosines(rounded.features, plain).min() > 0.999


def test_every_public_file_gives_features_or_its_reason(real_data, tiny):
    def outcome(path, given):
        try:
            return extract(path, given, Extraction(patches=8, patch_size=64), tiny).facts.patches
        except BadFileError as error:
            return str(error)

    paths = sorted((real_data / "slides").iterdir())
    lacking = [path.name[:4] for path in paths if "--mpp" in str(outcome(path, GivenMpp()))]
    assert lacking == ["boxe", "kidn", "tcga"]
    outcomes = {path.name[:4]: outcome(path, GivenMpp(0.5)) for path in paths}
    assert outcomes["CMU-"] == outcomes["tcga"] == 8
    assert "less than one patch" in outcomes["smal"] and "no patch" in outcomes["sm_i"]


def test_patches_have_one_physical_size(tiny, tmp_path):
    fine = np.asarray(Image.fromarray(section(384, 64)).resize((1536, 1536), Image.Resampling.NEAREST))
    settings = Extraction(patches=None, patch_size=64, target_mpp=1)
    first, second = (
        extract(write_slide(tmp_path / f"{mpp}.tif", pixels, mpp), GivenMpp(), settings, tiny)
        for pixels, mpp in ((fine, 0.25), (section(384, 64), 1))
    )
    assert len(first.xy) == 16 and np.array_equal(first.xy, 4 * second.xy)
    np.testing.assert_allclose(first.features, second.features, atol=1e-4)


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet", "test_convnext", "test_nfnet", "test_byobnet"])
def test_a_timm_encoder_gets_its_own_preprocessing(name, save_weights):
    weights, patch = save_weights(name), Image.fromarray(tissue(96, 96))
    model = load_trunk(name, str(weights), 96)
    own_size = {} if name == "test_vit" else {"input_size": (3, 96, 96), "crop_pct": 1}
    expected = model(create_transform(**resolve_data_config(model=model) | own_size)(patch)[None])
    encoder = encoder_of(name, weights, 96)
    np.testing.assert_allclose(encoder(np.stack([encoder.prepare(patch)])), expected, atol=1e-4 * expected.abs().max())


def test_a_pathology_model_loads_by_name_from_a_copy_of_its_repository(tmp_path):
    shape = {"img_size": 32, "depth": 1, "embed_dim": 48, "reg_tokens": 4, "global_pool": "", "num_classes": 0}
    model = timm.create_model("vit_tiny_patch16_224", mlp_layer=SwiGLUPacked, act_layer=torch.nn.SiLU, **shape).eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    published = {"input_size": [3, 32, 32], "crop_pct": 1.0, "mean": [0.6] * 3, "std": [0.2] * 3, "num_classes": 0}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": shape, "pretrained_cfg": published}
    (tmp_path / "config.json").write_text(json.dumps(config))
    patch, encoder = Image.fromarray(tissue(64, 64)), encoder_of("Virchow2", tmp_path, 64)
    tokens = model(create_transform(**resolve_data_config(pretrained_cfg=published))(patch)[None]).detach()
    expected = torch.cat([tokens[:, 0], tokens[:, 5:].mean(dim=1)], dim=1)
    np.testing.assert_allclose(encoder(np.stack([encoder.prepare(patch)])), expected, atol=1e-4)


def test_a_wrong_encoder_names_the_option(save_weights, tmp_path):
    for name, weights, message in [
        ("resnett18", None, "--encoder.*nearest name is 'resnet18'"),
        ("resnet18", save_weights("test_resnet"), "(?s)does not hold the weights.*--encoder"),
        ("resnet18", tmp_path / "a.pt", "--weights"),
        ("uni", tmp_path, "config.json"),
    ]:
        with pytest.raises(InputError, match=message):
            load_trunk(name, weights and str(weights), 256)


def test_macenko_makes_two_stainings_of_one_tissue_alike():
    amounts = np.random.default_rng(0).gamma(0.7, 0.5, (4096, 2))

    def stained(stains):
        return np.clip(240 * np.exp(-amounts @ np.array(stains)) - 1, 0, 255).round().astype(np.uint8)

    pair = stained([(0.65, 0.70, 0.29), (0.22, 0.90, 0.35)]), stained([(0.35, 0.55, 0.35), (0.30, 1.1, 0.75)])
    first, second = (Macenko.fit(pixels)(torch.from_numpy(pixels)) for pixels in pair)
    assert (first - second).abs().mean() < np.abs(pair[0].astype(int) - pair[1]).mean() / 4
    with pytest.raises(BadFileError, match="one stain"):
        Macenko.fit(np.full((500, 3), (150, 90, 150), np.uint8))


def test_stain_normalisation_keeps_the_patches_and_changes_the_features(tiny, tmp_path):
    path = write_slide(tmp_path / "a.tif", section())
    plain, normalised = (
        extract(path, GivenMpp(), Extraction(patches=4, patch_size=64, stain=stain), tiny)
        for stain in ("none", "macenko")
    )
    assert np.array_equal(plain.xy, normalised.xy) and not np.allclose(plain.features, normalised.features)
