import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from gatecap.encoder.quantise import agreement, probe_features, probe_pictures, quantise
from gatecap.encoder.smoothquant import even_out

SIZE, WIDTH = 16, 48
GRAPH = f"""
<ir_version: 10, opset_import: ["" : 20]>
graph (uint8[batch, {SIZE}, {SIZE}, 3] pixels) => (float[batch, n] features) {{
    by_token = Constant<value_ints = [0, {SIZE}, {WIDTH}]>()
    floats = Cast<to = 1>(pixels)
    tokens = Reshape(floats, by_token)
    normal = LayerNormalization(tokens, channel_sizes)
    first = MatMul(normal, a)
    second = MatMul(normal, b)
    both = Add(first, second)
    spiked = Mul(both, token_sizes)
    mixed = MatMul(spiked, c)
    level = LayerNormalization(mixed, ones)
    features = Flatten(level)
}}
"""


@pytest.fixture
def spiky(tmp_path):
    """One channel and one token dwarf the rest, and another token is all zeros."""
    random, model = np.random.default_rng(0), onnx.parser.parse_model(GRAPH)
    channels, tokens = np.ones(WIDTH), np.ones((SIZE, 1))
    channels[3], tokens[5], tokens[6] = 300, 3000, 0
    a, b, c = random.normal(size=(3, WIDTH, WIDTH))
    values = {"a": a / channels[:, None], "b": b / channels[:, None], "c": c}
    values |= {"channel_sizes": channels, "token_sizes": tokens, "ones": np.ones(WIDTH)}
    for name, array in values.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, path := tmp_path / "fp32.onnx")
    return path


def test_evening_out_changes_no_result(spiky, tmp_path):
    model = onnx.load(spiky)
    even_out(model, probe_pictures(SIZE, seed=1))
    onnx.checker.check_model(model)
    onnx.save(model, even := tmp_path / "even.onnx")
    np.testing.assert_allclose(probe_features(even, SIZE), probe_features(spiky, SIZE), atol=1e-4)


def test_int8_survives_outliers_only_because_of_it(spiky, tmp_path, monkeypatch):
    def kept():
        quantise(spiky, int8 := tmp_path / "int8.onnx", reduce_range=True)
        return agreement(probe_features(spiky, SIZE), probe_features(int8, SIZE))

    assert kept() > 0.99
    monkeypatch.setattr("gatecap.encoder.quantise.even_out", lambda *_: None)
    assert kept() < 0.7
