"""The checks that export makes can fail."""

import onnx
import pytest
import torch
from safetensors.torch import save_file

from gatecap import SetupError
from gatecap.encoder.skeleton import fill_skeleton
from gatecap_trainer.export.graphs import Network, check_graph, to_onnx
from gatecap_trainer.export.skeleton import needed_ranges, strip_weights


def test_a_skeleton_is_filled_again_and_a_wrong_graph_is_caught(tmp_path):
    torch.manual_seed(0)
    layer = torch.nn.Linear(300, 40)
    network = Network("encoder", layer, {"pixels": torch.randn(3, 2, 300)}, ("features",))
    weights, skeleton, filled = (tmp_path / name for name in ("weights", "skeleton", "filled"))
    save_file(layer.state_dict() | {"text": torch.zeros(1000)}, weights)
    model = to_onnx(network)
    strip_weights(model, weights)
    onnx.save(model, skeleton)
    assert skeleton.stat().st_size < weights.stat().st_size / 10
    whole = weights.read_bytes()
    needed = bytearray(len(whole))
    for start, end in (ranges := needed_ranges(model, weights)):
        needed[start:end] = whole[start:end]
    assert ranges[1][1] - ranges[1][0] == layer.weight.nbytes
    weights.write_bytes(needed)
    fill_skeleton(skeleton, weights, filled)
    check_graph(filled, network)

    layer.bias.data[0] += 0.1
    with pytest.raises(SetupError, match="differs from PyTorch"):
        check_graph(filled, network)
