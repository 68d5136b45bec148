"""FP16 copies of graphs, and the measure that holds one to its fp32 original on a CPU."""

from collections.abc import Sequence
from copy import deepcopy
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx.helper import make_node
from onnxruntime.transformers.float16 import convert_float_to_float16

from gatecap.arrays import Tensors
from gatecap.encoder.quantise import agreement
from gatecap.runtime.gpu_graphs import rewrite_for_gpu
from gatecap.runtime.sessions import Session

_FP16 = onnx.TensorProto.FLOAT16


def to_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inputs and outputs keep their types, so callers cannot tell."""
    rewrite_for_gpu(model)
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


def largest_error(model: onnx.ModelProto, examples: Sequence[Tensors]) -> float:
    """As a share of its output's largest value, or for an encoder's as a cosine distance.

    An overflow gives infinity or NaN.
    """
    errors = []
    with TemporaryDirectory() as scratch:
        onnx.save(with_rounding(model), path := Path(scratch, "rounding.onnx"))
        session = Session(path)
    for example in examples:
        actual = session.run(example)
        for name, got in actual.items():
            wanted = example[name]
            if got.dtype.kind != "f":  # an index that is near is no better than one that is far
                errors.append(np.mean(got != wanted))
                continue
            # Rounding may merge a patch with another neighbour, which is no worse a choice.
            if name in ("features", "regions") and np.isfinite(got).all():
                errors.append(
                    1 - agreement(wanted.reshape(len(got), -1), got.reshape(len(got), -1))
                )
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
