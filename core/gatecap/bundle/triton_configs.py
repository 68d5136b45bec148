"""Triton's `config.pbtxt` files, derived from the graphs that they describe."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from gatecap.backend import CPU_MAX_PHOTOS, GPU_MAX_PHOTOS
from gatecap.bundle.folder import DECODER, ENCODER, Bundle
from gatecap.bundle.manifest import ENSEMBLE
from gatecap.bundle.signatures import Signature, read_signatures

# Every config names its bundle under this key, so that a gateway can tell whether it has the same.
MODEL_PARAMETER = "gatecap_model"
DECODER_MAX_BATCH = 1024
FP16_FILE, GPU_FILE = "model.fp16.onnx", "model.gpu.onnx"
TENSORRT_CACHE = "/var/cache/tensorrt"

Target = Literal["cpu", "gpu", "tensorrt"]
_Fields = dict[str, Any]  # of a ModelConfig


def write_configs(bundle: Bundle, files: Mapping[str, str], target: Target = "cpu") -> None:
    """`files` names the file to run for any graph where that is not the fp32 one."""
    manifest, signatures = bundle.manifest, read_signatures(bundle)
    configs = {ENSEMBLE: _ensemble(manifest.graph_names[:-1], signatures)}
    parameters: dict[str, _Fields] = {}
    for graph in manifest.graphs:
        name, file = graph.name, files.get(graph.name, "model.onnx")
        configs[name] = {
            "backend": "onnxruntime",
            "default_model_filename": file,
            # With no kind, Triton would take the CPU in silence where it finds no GPU.
            "instance_group": [{"count": 1, "kind": "KIND_CPU" if target == "cpu" else "KIND_GPU"}],
        }
        # Left alone, each graph starts a pool as wide as the host, whatever its container's share.
        # Only the encoder on a CPU gains from that.
        if name != ENCODER or target != "cpu":
            parameters[name] = {"intra_op_thread_count": {"string_value": "1"}}
        if target != "cpu":
            configs[name] |= _batching(name, signatures[name])
            if name == ENCODER and target == "tensorrt":
                configs[name] |= _tensorrt(bundle, file, signatures[name])
            elif graph.full_precision:
                configs[name] |= _accelerator("cuda", {"use_tf32": "0"})
    max_photos = CPU_MAX_PHOTOS if target == "cpu" else GPU_MAX_PHOTOS
    identity = {MODEL_PARAMETER: {"string_value": manifest.model_id}}
    for name, fields in configs.items():
        config = ModelConfig(
            name=name,
            max_batch_size=DECODER_MAX_BATCH if name == DECODER else max_photos,
            input=[tensor._asdict() for tensor in signatures[name].inputs],
            output=[tensor._asdict() for tensor in signatures[name].outputs],
            parameters=identity | parameters.get(name, {}),
            **fields,
        )
        (bundle.folder / name / "1").mkdir(parents=True, exist_ok=True)
        text = text_format.MessageToBytes(config, as_utf8=True, use_short_repeated_primitives=True)
        (bundle.folder / name / "config.pbtxt").write_bytes(text)
    # Triton needs the ensemble's version folder, and git and object stores drop empty ones.
    (bundle.folder / ENSEMBLE / "1" / ".keep").touch()


def _ensemble(names: list[str], signatures: Mapping[str, Signature]) -> _Fields:
    """Triton refuses a tensor that nothing takes, so the steps are found from the end.

    It also wants each name given once, so an output that a later graph replaces gets another.
    """
    taken = {tensor.name for tensor in signatures[ENSEMBLE].outputs}
    times_replaced: Counter[str] = Counter()

    def alias(name: str) -> str:
        return f"{name}.before_{times_replaced[name]}" if times_replaced[name] else name

    steps: list[_Fields] = []
    for name in reversed(names):
        given = [x.name for x in signatures[name].outputs]
        outputs = {x: alias(x) for x in given if alias(x) in taken}
        times_replaced.update(given)
        if outputs:
            inputs = {x.name: alias(x.name) for x in signatures[name].inputs}
            maps = {"input_map": inputs, "output_map": outputs}
            steps.insert(0, {"model_name": name, "model_version": -1, **maps})
            taken.update(inputs.values())
    return {"platform": "ensemble", "ensemble_scheduling": {"step": steps}}


def _batching(name: str, signature: Signature) -> _Fields:
    zeros = {
        x.name: {"data_type": x.data_type, "dims": x.dims, "zero_data": True}
        for x in signature.inputs
    }
    return {
        # Only the encoder waits for company. The next graphs get its batch, and a decoder step
        # that waited would do so once a word.
        "dynamic_batching": {"max_queue_delay_microseconds": 2000 if name == ENCODER else 0},
        "model_warmup": [
            {"name": f"batch of {size}", "batch_size": size, "inputs": zeros}
            for size in (1, GPU_MAX_PHOTOS)
        ],
    }


def _tensorrt(bundle: Bundle, file: str, signature: Signature) -> _Fields:
    def shapes(batch: int) -> str:
        return ",".join(
            f"{x.name}:{'x'.join(map(str, [batch, *x.dims]))}" for x in signature.inputs
        )

    parameters = {
        "precision_mode": "FP16" if file == FP16_FILE else "FP32",
        "trt_layer_norm_fp32_fallback": "true",
        # Without a profile, the engine is built again for each new size of batch.
        "trt_profile_min_shapes": shapes(1),
        "trt_profile_opt_shapes": shapes(GPU_MAX_PHOTOS // 2),
        "trt_profile_max_shapes": shapes(GPU_MAX_PHOTOS),
        "trt_engine_cache_enable": "true",
        "trt_engine_cache_path": TENSORRT_CACHE,
        # So that an encoder never gets the engine of another with the same layers.
        "trt_engine_cache_prefix": bundle.manifest.checksums[f"{ENCODER}/1/{file}"][:16],
    }
    return _accelerator("tensorrt", parameters)


def _accelerator(name: str, parameters: dict[str, str]) -> _Fields:
    listed = {"gpu_execution_accelerator": [{"name": name, "parameters": parameters}]}
    return {"optimization": {"execution_accelerators": listed}}
