"""`gatecap export --target gpu`, as far as a CPU can check it."""

import shutil

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from gatecap import Captioner
from gatecap.bundle.folder import Bundle, graph_file
from gatecap.encoder.half import largest_error, to_half, with_rounding
from gatecap.runtime.gpu_graphs import rewrite_for_gpu
from gatecap.runtime.sessions import Session
from gatecap_trainer.export.half import add_half_graphs
from support.commands import gatecap
from support.gpu_export import half_bundle
from support.pictures import picture


@pytest.fixture(scope="module")
def exported(toy_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    flags = ["--target=gpu", "--tensorrt", "--output", folder]
    done = gatecap("export", toy_bundle, *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert " torch\n" not in done.stderr
    return folder


def config(folder, name):
    return text_format.Parse((folder / name / "config.pbtxt").read_text(), ModelConfig())


def accelerators(config):
    listed = config.optimization.execution_accelerators.gpu_execution_accelerator
    return {x.name: dict(x.parameters) for x in listed}


@pytest.mark.parametrize("name", ["encoder", "detector", "condition", "decoder_step"])
def test_each_graph_is_batched_and_warmed_and_only_the_search_stays_fp32(exported, name):
    found = config(exported, name)
    assert found.HasField("dynamic_batching")
    assert [warmup.batch_size for warmup in found.model_warmup] == [1, 32]
    assert found.instance_group[0].kind == ModelInstanceGroup.KIND_GPU
    model = onnx.load(Bundle.open(exported).verified(f"{name}/1/{found.default_model_filename}"))
    onnx.checker.check_model(model, full_check=True)
    types = {onnx.numpy_helper.to_array(x).dtype.name for x in model.graph.initializer}
    assert types == {"float32" if name == "condition" else "float16"}


def test_tensorrt_covers_every_batch_and_the_search_has_no_tf32(exported):
    encoder = config(exported, "encoder")
    tensorrt = accelerators(encoder)["tensorrt"]
    assert tensorrt["trt_profile_min_shapes"] == "pixels:1x32x32x3"
    assert tensorrt["trt_profile_max_shapes"] == f"pixels:{encoder.max_batch_size}x32x32x3"
    assert (tensorrt["precision_mode"], tensorrt["trt_engine_cache_enable"]) == ("FP16", "true")
    assert accelerators(config(exported, "condition")) == {"cuda": {"use_tf32": "0"}}


def test_fp16_captions_are_those_of_fp32(toy_bundle, exported, tmp_path):
    photos = [picture(seed) for seed in range(40)]
    expected = Captioner.load(toy_bundle, precision="fp32").caption_many(photos)
    assert Captioner.load(exported, precision="fp32").caption_many(photos) == expected
    half = half_bundle(exported, tmp_path / "half", with_rounding)
    actual = Captioner.load(half, precision="fp32").caption_many(photos)
    assert actual != expected
    assert sum(a.text == b.text for a, b in zip(actual, expected, strict=True)) >= 36


@pytest.mark.parametrize(("offset", "error"), [(1, 0), (2048, 1), (60000, np.inf)])
def test_the_check_sees_rounding_and_overflow_inside_a_graph(offset, error):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        graph (float[N] x) => (float[N] y) <float offset = {{{offset}}}, float three = {{3}}> {{
            raised = Add(x, offset)
            tripled = Mul(raised, three)
            restored = Div(tripled, three)
            y = Sub(restored, offset)
        }}""")
    x = np.array([0.5], np.float32)
    assert largest_error(to_half(model), [{"x": x, "y": x}]) == error


def test_a_graph_that_fp16_would_harm_stays_in_fp32(toy_bundle, tmp_path, caplog):
    folder = shutil.copytree(toy_bundle, tmp_path / "loud")
    model = onnx.load(folder / graph_file("encoder"))
    weights = next(x for x in model.graph.initializer if x.name == "w")
    weights.raw_data = (onnx.numpy_helper.to_array(weights) * 1e6).tobytes()
    onnx.save(model, folder / graph_file("encoder"))
    files = add_half_graphs(Bundle.open(folder))
    assert "encoder" not in files
    assert "decoder_step" in files
    assert "the encoder overflows, so it stays in fp32" in caplog.text


def test_every_listed_graph_is_exported_and_may_be_replaced(long_bundle, tmp_path):
    gatecap("export", long_bundle, "--target=gpu", "--output", tmp_path)
    assert config(tmp_path, "verifier").default_model_filename == "model.fp16.onnx"
    assert config(tmp_path, "condition").default_model_filename == "model.onnx"
    gatecap("export", long_bundle, "--slim", "--overwrite", "--output", tmp_path)
    assert Captioner.load(tmp_path).caption(picture()).words


def test_fp32_on_request_leaves_no_fp16_behind(exported, tmp_path):
    gatecap("export", exported, "--target=gpu", "--precision=fp32", "--output", tmp_path)
    assert {path.name for path in tmp_path.rglob("*.onnx")} == {"model.onnx"}
    assert accelerators(config(tmp_path, "encoder")) == {}


def test_tensorrt_gets_a_cast_first_in_fp32_too(toy_bundle, tmp_path):
    folder = shutil.copytree(toy_bundle, tmp_path / "transposing")
    model = onnx.load(folder / graph_file("encoder"))
    model.graph.node[0].input[0] = "planes"
    planes = onnx.helper.make_node("Transpose", ["pixels"], ["planes"], perm=[0, 3, 1, 2])
    model.graph.node.insert(0, planes)
    onnx.save(model, folder / graph_file("encoder"))
    source, output = Bundle.seal(folder, Bundle.open(folder).manifest), tmp_path / "gpu"
    gatecap("export", folder, "--target=gpu", "--tensorrt", "--precision=fp32", "--output", output)

    exported = Bundle.open(output)
    assert exported.manifest.model_id == source.manifest.model_id
    path = exported.verified(f"encoder/1/{config(output, 'encoder').default_model_filename}")
    assert [x.op_type for x in onnx.load(path).graph.node if "pixels" in x.input] == ["Cast"]
    inputs = {"pixels": np.asarray(picture(0, (32, 32)))[None]}
    original = Session(folder / graph_file("encoder"))
    np.testing.assert_equal(Session(path).run(inputs), original.run(inputs))


def test_the_default_planner_gives_the_same_from_operators_that_cuda_has(tmp_path):
    model = onnx.load(original := Bundle.open().folder / graph_file("planner"))
    assert rewrite_for_gpu(model)
    types = {x.name: x.data_type for x in model.graph.initializer}
    # One whose rows are fixed is worked out once, as the graph loads.
    nodes = (x for x in model.graph.node if x.op_type == "GatherND" and x.input[1] not in types)
    gathered = {types.get(x.input[0]) for x in nodes}
    assert gathered <= {None, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}
    onnx.save(model, tmp_path / "planner.onnx")
    random = np.random.default_rng(0)
    inputs = {
        "pixels": random.integers(0, 256, (3, 224, 224, 3), np.uint8),
        "features": random.standard_normal((3, 768), np.float32),
        "regions": random.standard_normal((3, 49, 768), np.float32),
    }
    rewritten = Session(tmp_path / "planner.onnx")
    np.testing.assert_equal(rewritten.run(inputs), Session(original).run(inputs))


@pytest.mark.parametrize("flags", [["--tensorrt"], ["--slim", "--target=gpu"]])
def test_flags_that_do_not_go_together_are_refused(toy_bundle, tmp_path, flags):
    done = gatecap("export", toy_bundle, *flags, "--output", tmp_path / "new", expect=2)
    assert flags[0] in done.stderr
    assert not (tmp_path / "new").exists()
