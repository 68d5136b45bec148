"""Triton's `config.pbtxt` files, derived from the graphs that they describe."""

import json
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import onnx

from gatecap.bundle.folder import (
    CONDITION,
    DECODER,
    DETECTOR,
    ENCODER,
    ENCODER_SKELETON,
    GRAPHS,
    Bundle,
    graph_file,
)

ENSEMBLE = "perception"
# Every config names its bundle under this key, so that a gateway can tell whether it has the same.
MODEL_PARAMETER = "gatecap_model"
DECODER_MAX_BATCH = 1024
GPU_MAX_PHOTOS = 32
FP16_FILE = "model.fp16.onnx"
TENSORRT_CACHE = "/var/cache/tensorrt"

Target = Literal["cpu", "gpu", "tensorrt"]

_TYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "TYPE_FP32",
    onnx.TensorProto.INT64: "TYPE_INT64",
    onnx.TensorProto.UINT8: "TYPE_UINT8",
}


class _Tensor(NamedTuple):
    name: str
    data_type: str
    dims: list[int]  # without the batch


class _Signature(NamedTuple):
    inputs: list[_Tensor]
    outputs: list[_Tensor]


def write_configs(bundle: Bundle, files: Mapping[str, str], target: Target = "cpu") -> None:
    """`files` names the file to run for any graph where that is not the fp32 one."""
    # On a CPU, one photo a call: see `Backend.perceive`.
    max_photos = 1 if target == "cpu" else GPU_MAX_PHOTOS
    signatures = {name: _signature(bundle, name) for name in GRAPHS}
    configs = {ENSEMBLE: _ensemble(signatures, max_photos)}
    for name, signature in signatures.items():
        max_batch = DECODER_MAX_BATCH if name == DECODER else max_photos
        file = files.get(name, "model.onnx")
        configs[name] = [
            'backend: "onnxruntime"',
            f'default_model_filename: "{file}"',
            *_interface(signature, max_batch),
            # With no kind, Triton would take the CPU in silence where it finds no GPU.
            f"instance_group {{ count: 1 kind: {'KIND_CPU' if target == 'cpu' else 'KIND_GPU'} }}",
        ]
        if target != "cpu":
            configs[name] += _batching(name, signature)
            if name == ENCODER and target == "tensorrt":
                configs[name] += _tensorrt(bundle, file, signature)
            elif name == CONDITION:  # TF32 is as coarse as FP16, which its search does not bear
                configs[name] += _accelerator("cuda", {"use_tf32": "0"})
    model_id = json.dumps(bundle.manifest.model_id, ensure_ascii=False)
    stamp = f'parameters {{ key: "{MODEL_PARAMETER}" value {{ string_value: {model_id} }} }}'
    for name, lines in configs.items():
        (bundle.folder / name / "1").mkdir(parents=True, exist_ok=True)
        text = "\n".join([f'name: "{name}"', *lines, stamp, ""])
        (bundle.folder / name / "config.pbtxt").write_text(text, encoding="utf-8")
    # Triton needs the ensemble's version folder, and git and object stores drop empty ones.
    (bundle.folder / ENSEMBLE / "1" / ".keep").touch()


def _signature(bundle: Bundle, name: str) -> _Signature:
    use_skeleton = name == ENCODER and bundle.has(ENCODER_SKELETON)
    graph = onnx.load(
        bundle.folder / (ENCODER_SKELETON if use_skeleton else graph_file(name))
    ).graph

    def describe(values: Iterable[onnx.ValueInfoProto]) -> list[_Tensor]:
        return [
            _Tensor(
                value.name,
                _TYPES[value.type.tensor_type.elem_type],
                [dim.dim_value for dim in value.type.tensor_type.shape.dim[1:]],
            )
            for value in values
        ]

    return _Signature(describe(graph.input), describe(graph.output))


def _interface(signature: _Signature, max_batch: int) -> list[str]:
    return [f"max_batch_size: {max_batch}"] + [
        f'{side} {{ name: "{tensor.name}" data_type: {tensor.data_type} dims: {tensor.dims} }}'
        for side, tensors in (("input", signature.inputs), ("output", signature.outputs))
        for tensor in tensors
    ]


def _batching(name: str, signature: _Signature) -> list[str]:
    # Only the encoder waits for company. The next two get its batch, and a decoder step that
    # waited would do so once a word.
    delay = 2000 if name == ENCODER else 0
    lines = [f"dynamic_batching {{ max_queue_delay_microseconds: {delay} }}"]
    for size in (1, GPU_MAX_PHOTOS):
        lines += ["model_warmup {", f'  name: "batch of {size}"', f"  batch_size: {size}"]
        lines += [
            f'  inputs {{ key: "{x.name}" '
            f"value {{ data_type: {x.data_type} dims: {x.dims} zero_data: true }} }}"
            for x in signature.inputs
        ]
        lines.append("}")
    return lines


def _tensorrt(bundle: Bundle, file: str, signature: _Signature) -> list[str]:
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


def _accelerator(name: str, parameters: Mapping[str, str]) -> list[str]:
    return [
        "optimization { execution_accelerators { gpu_execution_accelerator {",
        f'  name: "{name}"',
        *(f'  parameters {{ key: "{key}" value: "{value}" }}' for key, value in parameters.items()),
        "} } }",
    ]


def _ensemble(signatures: dict[str, _Signature], max_photos: int) -> list[str]:
    """Tensors keep their names from graph to graph, which is all the wiring there is."""
    outputs = signatures[DETECTOR].outputs + signatures[CONDITION].outputs
    lines = [
        'platform: "ensemble"',
        *_interface(_Signature(signatures[ENCODER].inputs, outputs), max_photos),
    ]
    lines.append("ensemble_scheduling {")
    for name in (ENCODER, DETECTOR, CONDITION):
        lines += ["  step {", f'    model_name: "{name}"', "    model_version: -1"]
        lines += [
            f'    {side}_map {{ key: "{tensor.name}" value: "{tensor.name}" }}'
            for side, tensors in zip(("input", "output"), signatures[name], strict=True)
            for tensor in tensors
        ]
        lines.append("  }")
    return [*lines, "}"]
