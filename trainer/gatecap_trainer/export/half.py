"""FP16 copies of a bundle's graphs, each held to its fp32 original on the CPU."""

import logging
from collections.abc import Iterator
from copy import deepcopy
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_node
from onnxruntime.transformers.float16 import convert_float_to_float16

from gatecap.bundle.folder import DECODER, Bundle, graph_file
from gatecap.bundle.triton_configs import FP16_FILE
from gatecap.encoder.quantise import probe_pictures
from gatecap.runtime.sessions import Session
from gatecap.text.vocabulary import START

log = logging.getLogger(__name__)

_Tensors = dict[str, NDArray[Any]]

# The largest error allowed, as a share of the output's largest value.
TOLERANCE = 0.01
_PROBE_WORDS = 8
_FP16 = onnx.TensorProto.FLOAT16


def add_half_graphs(bundle: Bundle) -> dict[str, str]:
    """Write FP16 copies of the graphs that bear it. Returns their file names, by graph."""
    files = {}
    for graph, examples in zip(bundle.manifest.graphs, _examples(bundle), strict=True):
        if graph.full_precision:
            continue
        name = graph.name
        path, title = bundle.folder / graph_file(name), name.replace("_", " ")
        model = to_half(onnx.load(path))
        error = largest_error(model, examples)
        if error <= TOLERANCE:
            log.info("In FP16 the %s is within %.2f%% of fp32.", title, 100 * error)
            onnx.save(model, path.with_name(FP16_FILE))
            files[name] = FP16_FILE
        else:
            fault = f"is off by {error:.1%}" if np.isfinite(error) else "overflows"
            log.warning("In FP16 the %s %s, so it stays in fp32.", title, fault)
    return files


def to_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inputs and outputs keep their types, so callers cannot tell."""
    _cast_pixels_first(model.graph)
    model = convert_float_to_float16(model, keep_io_types=True)
    # The converter leaves its casts at the end, where ONNX wants each node after its inputs.
    nodes = list(model.graph.node)
    maker = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {
        index: [maker[x] for x in node.input if x in maker] for index, node in enumerate(nodes)
    }
    del model.graph.node[:]
    model.graph.node.extend(nodes[index] for index in TopologicalSorter(needs).static_order())
    return model


def largest_error(model: onnx.ModelProto, examples: list[_Tensors]) -> float:
    """Over every output of every example. An overflow gives infinity or NaN."""
    errors = []
    with TemporaryDirectory() as scratch:
        onnx.save(with_rounding(model), path := Path(scratch, FP16_FILE))
        session = Session(path)
    for example in examples:
        actual = session.run(example)
        for name, got in actual.items():
            wanted = example[name]
            if got.dtype.kind != "f":  # an index that is near is no better than one that is far
                errors.append(np.mean(got != wanted))
                continue
            if name == "log_probs":  # those of unlikely words are large, and do not matter
                got, wanted = np.exp(got), np.exp(wanted)
            errors.append(np.abs(got - wanted).max() / max(np.abs(wanted).max(), 1e-3))
    return float(np.max(errors))


def with_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that rounds and overflows on a CPU as it would on a GPU.

    On a CPU, ONNX Runtime drops the casts between FP16 operators and computes in fp32 throughout.
    It cannot see through a value that is wrapped in an Optional and unwrapped again.
    """
    halves = {x.name for x in model.graph.value_info if x.type.tensor_type.elem_type == _FP16}
    copy, nodes = deepcopy(model), []
    for node in copy.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in halves:
                node.output[index] = f"{name}.raw"
                nodes.append(make_node("Optional", [f"{name}.raw"], [f"{name}.wrapped"]))
                nodes.append(make_node("OptionalGetElement", [f"{name}.wrapped"], [name]))
    del copy.graph.node[:]
    copy.graph.node.extend(nodes)
    return copy


def _cast_pixels_first(graph: onnx.GraphProto) -> None:
    """TensorRT can do nothing with uint8 but cast it, and encoders begin by transposing."""
    if any(value.name == "pixels" for value in graph.input):
        for node in graph.node:
            node.input[:] = ["pixels.float" if x == "pixels" else x for x in node.input]
        cast = make_node("Cast", ["pixels"], ["pixels.float"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)


def _examples(bundle: Bundle) -> Iterator[list[_Tensors]]:
    """Each graph's inputs and outputs in fp32, as they arise in captioning a batch of pictures."""
    pixels = np.stack(list(probe_pictures(bundle.manifest.preprocessing.size)))
    tensors: _Tensors = {"pixels": pixels}
    for name in bundle.manifest.graph_names[:-1]:
        tensors = tensors | Session(bundle.folder / graph_file(name)).run(tensors)
        yield [tensors]

    decoder, steps = Session(bundle.folder / graph_file(DECODER)), []
    token = np.full((len(pixels), 1), START, np.int64)
    state = np.zeros((len(pixels), bundle.manifest.decoder.state_size), np.float32)
    for _ in range(_PROBE_WORDS):
        step: _Tensors = tensors | {"token": token, "state": state}
        step |= decoder.run(step)
        steps.append(step)
        token, state = step["log_probs"].argmax(axis=1, keepdims=True), step["next_state"]
    yield steps
