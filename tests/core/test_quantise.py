from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_attribute

from gatecap.bundle.folder import DEFAULT_BUNDLE, ENCODER_SKELETON
from gatecap.encoder.fusion import fold_weights, fuse_attention
from gatecap.encoder.graph import GraphEditor
from gatecap.encoder.int8 import quantise_weight
from gatecap.encoder.quantise import agreement, probe_features, probe_pictures, quantise
from gatecap.encoder.smoothquant import even_out

EXPORTED = Path(__file__).parents[1] / "frozen/format-1/bundle/encoder/1/model.onnx"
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


@pytest.mark.parametrize("step", ["quantise.even_out", "int8._FIRST_OPSET"])
def test_int8_survives_outliers_only_by_scaling_channels_and_tokens(
    spiky, tmp_path, monkeypatch, step
):
    def kept():
        quantise(spiky, int8 := tmp_path / "int8.onnx")
        return agreement(probe_features(spiky, SIZE), probe_features(int8, SIZE))

    assert kept() > 0.99
    monkeypatch.setattr(f"gatecap.encoder.{step}", 99 if "OPSET" in step else lambda *_: None)
    assert kept() < 0.7


def test_fusing_an_exported_transformer_changes_no_result(tmp_path):
    model = onnx.load(EXPORTED)
    fold_weights(model)
    fuse_attention(model)
    operators = [node.op_type for node in model.graph.node]
    assert (operators.count("MultiHeadAttention"), operators.count("Split")) == (1, 0)
    onnx.save(model, fused := tmp_path / "fused.onnx")
    np.testing.assert_allclose(probe_features(fused, 16), probe_features(EXPORTED, 16), atol=1e-5)


@pytest.mark.parametrize(("operator", "name"), [("Softmax", "axis"), ("Transpose", "perm")])
def test_what_only_resembles_attention_is_left_alone(operator, name):
    model = onnx.load(EXPORTED)
    node = [node for node in model.graph.node if node.op_type == operator][2 * (name == "perm")]
    node.attribute[0].CopyFrom(make_attribute(name, 1 if name == "axis" else [0, 1, 2, 3]))
    fuse_attention(model)
    assert "MultiHeadAttention" not in {node.op_type for node in model.graph.node}


def test_the_default_encoder_has_all_its_attention_fused():
    model = onnx.load(DEFAULT_BUNDLE / ENCODER_SKELETON)
    fuse_attention(model)
    assert [node.op_type for node in model.graph.node].count("MultiHeadAttention") == 12


def test_an_exported_transformer_keeps_its_features_in_int8(tmp_path):
    quantise(EXPORTED, int8 := tmp_path / "int8.onnx")
    assert not GraphEditor(onnx.load(int8)).products()
    assert 0.999 < agreement(probe_features(EXPORTED, 16), probe_features(int8, 16)) < 1 - 1e-7


@pytest.mark.parametrize("rows", [1, 2, 63, 768])
def test_no_pair_of_weights_can_overflow_16_bits(rows):
    weight = np.random.default_rng(rows).normal(size=(rows, 200)).astype(np.float32)
    weight[:, 0], weight[:, 1], weight[:, 2] = 0, 1, -1
    codes, scales = quantise_weight(weight)
    assert (np.abs(codes * scales - weight) <= scales * 0.5001).all()
    for sign in (1, -1):  # The worst input is 255 wherever a code has this sign, and else 0.
        worst = np.add.reduceat((sign * codes.astype(int)).clip(min=0), range(0, rows, 2))
        assert 126 * 255 <= worst.max() * 255 < 2**15
