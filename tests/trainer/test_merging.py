"""Merging tokens inside the encoder, on a small SigLIP with random weights."""

import numpy as np
import onnx
import pytest
import torch
from transformers import SiglipVisionConfig, SiglipVisionModel

from gatecap.encoder.fusion import fold_weights, fuse_attention
from gatecap.runtime.sessions import Session
from gatecap_trainer.captioner.merging import SCHEDULE, run_layers
from gatecap_trainer.captioner.regions import RegionTower
from gatecap_trainer.export.graphs import Network, save, to_onnx


@pytest.fixture(scope="module")
def tower():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "image_size": 48, "patch_size": 8}
    config = SiglipVisionConfig(num_hidden_layers=4, num_attention_heads=2, **sizes)
    return RegionTower(SiglipVisionModel(config), 3, SCHEDULE).eval().requires_grad_(False)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def test_merging_copies_of_a_token_changes_nothing(tower):
    encoder = tower.vision_model.encoder
    # Unequal numbers of copies, so that a token's size matters.
    tokens = noise(1, 6, 32).repeat_interleave(torch.tensor([1, 2, 3, 6, 9, 15]), dim=1)
    tokens = tokens + 1e-4 * noise(*tokens.shape)
    merged, held = run_layers(encoder.layers, tokens, {0.0: 0.5, 0.5: 0.25})
    assert merged.shape[1] == 9
    expected = encoder(tokens).last_hidden_state
    torch.testing.assert_close(held.transpose(1, 2) @ merged, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("tokens", [noise(2, 36, 32), torch.ones(2, 36, 32)])
def test_each_patch_ends_in_a_token_and_no_token_is_empty(tower, tokens):
    merged, held = run_layers(tower.vision_model.encoder.layers, tokens, SCHEDULE)
    torch.testing.assert_close(held.sum(dim=1), torch.ones(2, 36))
    assert held.sum(dim=2).min() >= 1
    assert merged.isfinite().all()


def test_with_no_merging_the_photos_vector_is_the_publishers(tower):
    images, model = noise(2, 3, 48, 48), tower.vision_model
    whole, cells = RegionTower(model, 3, {})(images)
    assert cells.shape == (2, 9, 32)
    assert not torch.allclose(cells[:, 0], cells[:, 1])
    torch.testing.assert_close(whole, model(images).pooler_output, atol=1e-4, rtol=0)


def test_the_graph_fuses_every_attention_and_no_photo_affects_another(tower, tmp_path):
    images = noise(3, 3, 48, 48)
    model = to_onnx(Network("encoder", tower, {"images": images}, ("features", "regions")))
    fold_weights(model)
    fuse_attention(model)
    onnx.checker.check_model(model)
    assert sum(x.op_type == "MultiHeadAttention" for x in model.graph.node) == 4
    together = Session(save(model, tmp_path / "encoder.onnx")).run({"images": images.numpy()})
    for row, image in enumerate(images):
        for name, alone in zip(together, tower(image[None]), strict=True):
            np.testing.assert_allclose(together[name][row], alone[0], atol=1e-4)
