"""Hold each Triton config to its graph, reading both as Triton and ONNX Runtime would."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnxruntime
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from gatecap.bundle.folder import GRAPHS
from gatecap.bundle.triton_configs import ENSEMBLE
from gatecap.errors import SetupError

_Tensors = dict[str, tuple[str, list[int]]]  # the type, and the dimensions after the batch
_ONNX_TYPES = {"TYPE_FP32": "float", "TYPE_INT64": "int64", "TYPE_UINT8": "uint8"}


def check_configs(repository: Path) -> None:
    configs = {name: _read_config(repository / name) for name in (*GRAPHS, ENSEMBLE)}
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name in GRAPHS:
        config = configs[name]
        path = repository / name / "1" / config.default_model_filename
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        _expect(f"{name}'s inputs", _declared(config.input), _actual(session.get_inputs()))
        _expect(f"{name}'s outputs", _declared(config.output), _actual(session.get_outputs()))
        for warmup in config.model_warmup:
            sent = {key: _describe(tensor) for key, tensor in warmup.inputs.items()}
            _expect(f"the inputs that warm up {name}", sent, _actual(session.get_inputs()))

    ensemble = configs[ENSEMBLE]
    flowing = _declared(ensemble.input)
    for step in ensemble.ensemble_scheduling.step:
        config = configs[step.model_name]
        fed = {own: flowing[shared] for own, shared in step.input_map.items() if shared in flowing}
        _expect(f"the ensemble's inputs to {step.model_name}", fed, _declared(config.input))
        flowing |= {step.output_map[own]: x for own, x in _declared(config.output).items()}
    promised = _declared(ensemble.output)
    _expect("the ensemble's outputs", promised, {x: flowing[x] for x in promised if x in flowing})


def _read_config(folder: Path) -> Any:
    text = (folder / "config.pbtxt").read_text(encoding="utf-8")
    return text_format.Parse(text, model_config_pb2.ModelConfig())


def _declared(tensors: Iterable[Any]) -> _Tensors:
    return {tensor.name: _describe(tensor) for tensor in tensors}


def _describe(tensor: Any) -> tuple[str, list[int]]:
    data_type = model_config_pb2.DataType.Name(tensor.data_type)
    return f"tensor({_ONNX_TYPES[data_type]})", [*tensor.dims]


def _actual(tensors: Iterable[Any]) -> _Tensors:
    # A fixed first dimension stays in the list, and so fails: Triton needs to batch.
    return {x.name: (x.type, x.shape[not isinstance(x.shape[0], int) :]) for x in tensors}


def _expect(what: str, declared: _Tensors, actual: _Tensors) -> None:
    if declared != actual:
        raise SetupError(f"the Triton config gives {what} as {declared}, but they are {actual}.")
