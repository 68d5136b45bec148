"""Triton's `config.pbtxt` files, derived from the graphs that they describe."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import onnx

from gatecap.bundle import (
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


def write_configs(bundle: Bundle, encoder_file: str) -> None:
    signatures = {name: _signature(bundle, name) for name in GRAPHS}
    configs = {ENSEMBLE: _ensemble(signatures)}
    for name, signature in signatures.items():
        # One photo a call: see `Backend.perceive`.
        max_batch = DECODER_MAX_BATCH if name == DECODER else 1
        configs[name] = [
            'backend: "onnxruntime"',
            f'default_model_filename: "{encoder_file if name == ENCODER else "model.onnx"}"',
            *_interface(signature, max_batch),
            "instance_group { count: 1 kind: KIND_CPU }",
        ]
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


def _ensemble(signatures: dict[str, _Signature]) -> list[str]:
    """Tensors keep their names from graph to graph, which is all the wiring there is."""
    outputs = signatures[DETECTOR].outputs + signatures[CONDITION].outputs
    lines = [
        'platform: "ensemble"',
        *_interface(_Signature(signatures[ENCODER].inputs, outputs), 1),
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
