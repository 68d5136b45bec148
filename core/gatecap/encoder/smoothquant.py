"""Rescale the inputs of a graph's matrix products so that 8 bits can hold them.

A transformer has a few channels and tokens that are thousands of times larger than the rest, and
one int8 scale for the whole tensor rounds the rest to zero. The graph computes what it did before.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import NodeProto, numpy_helper
from onnx.helper import make_node

from gatecap.arrays import Floats, Pixels
from gatecap.runtime.sessions import Session

# How much of a channel's range moves into the weights (Xiao et al., SmoothQuant, 2023). Less where
# tokens are scaled too: there an outlier belongs to a few tokens, and not to its whole channel.
_SHIFT, _SHIFT_BESIDE_TOKENS = 0.6, 0.3
_LAST_AXIS, _TINY = "outliers.last_axis", "outliers.tiny"
_FIRST_OPSET = 18  # in which a reduction takes its axes as an input


def even_out(model: onnx.ModelProto, pictures: Iterable[Pixels]) -> None:
    """`pictures` show which channels are large."""
    graph = model.graph
    weights = {x.name: x for x in graph.initializer if len(x.dims) == 2}
    products = _products(graph, weights)
    if not products or any(not x.domain and x.version < _FIRST_OPSET for x in model.opset_import):
        return
    peaks = _channel_peaks(model, list(products), pictures)
    normalised = {node.output[0] for node in graph.node if node.op_type == "LayerNormalization"}
    before: dict[str, list[NodeProto]] = {}
    after: dict[str, NodeProto] = {}
    for name, users in products.items():
        by_token = name not in normalised
        shift = _SHIFT_BESIDE_TOKENS if by_token else _SHIFT
        scales = _shift_into([weights[node.input[1]] for node in users], peaks[name], shift)
        graph.initializer.append(numpy_helper.from_array(1 / scales, f"{name}.scales"))
        steps = list(_rescaling(name, by_token))
        for node in users:
            node.input[0] = steps[-1].output[0]
            if by_token:
                result, node.output[0] = node.output[0], f"{node.output[0]}.unit"
                after[node.output[0]] = make_node("Mul", [node.output[0], f"{name}.size"], [result])
        before[users[0].output[0]] = steps

    nodes: list[NodeProto] = []
    for node in graph.node:
        result = node.output[0]
        nodes += [*before.get(result, ()), node, *([after[result]] if result in after else ())]
    del graph.node[:]
    graph.node.extend(nodes)
    graph.initializer.append(numpy_helper.from_array(np.array([-1], np.int64), _LAST_AXIS))
    graph.initializer.append(numpy_helper.from_array(np.array(1e-12, np.float32), _TINY))


def _products(
    graph: onnx.GraphProto, weights: Mapping[str, onnx.TensorProto]
) -> dict[str, list[NodeProto]]:
    """By their input, the products with a weight that nothing else uses."""
    uses = [name for node in graph.node for name in node.input if name in weights]
    products = defaultdict(list)
    for node in graph.node:
        if node.op_type == "MatMul" and uses.count(node.input[1]) == 1:
            products[node.input[0]].append(node)
    return products


def _channel_peaks(
    model: onnx.ModelProto, names: list[str], pictures: Iterable[Pixels]
) -> dict[str, Floats]:
    outputs = model.graph.output
    count = len(outputs)
    outputs.extend(onnx.ValueInfoProto(name=name) for name in names)
    with TemporaryDirectory() as scratch:
        onnx.save(model, path := Path(scratch, "tapped.onnx"))
        session = Session(path)
    del outputs[count:]
    peaks = defaultdict(list)
    for pixels in pictures:
        for name, values in session.run({"pixels": pixels[None]}).items():
            peaks[name].append(np.abs(values).reshape(-1, values.shape[-1]).max(axis=0))
    return {name: np.max(peaks[name], axis=0) for name in names}


def _shift_into(weights: list[onnx.TensorProto], peaks: Floats, shift: float) -> Floats:
    """Scale each weight's rows, and return by how much."""
    matrices = [numpy_helper.to_array(weight) for weight in weights]
    row_peaks = np.max([np.abs(matrix).max(axis=1) for matrix in matrices], axis=0)
    # A channel that these pictures leave quiet may be loud in a photo.
    peaks = peaks.clip(min=max(float(np.median(peaks)) / 2, 1e-5))
    scales: Floats = (peaks**shift / row_peaks.clip(min=1e-5) ** (1 - shift)).astype(np.float32)
    for weight, matrix in zip(weights, matrices, strict=True):
        weight.CopyFrom(numpy_helper.from_array(matrix * scales[:, None], weight.name))
    return scales


def _rescaling(name: str, by_token: bool) -> Iterator[NodeProto]:
    yield make_node("Mul", [name, f"{name}.scales"], [f"{name}.even"])
    if by_token:
        yield make_node("Abs", [f"{name}.even"], [f"{name}.abs"])
        yield make_node("ReduceMax", [f"{name}.abs", _LAST_AXIS], [f"{name}.peak"])
        yield make_node("Add", [f"{name}.peak", _TINY], [f"{name}.size"])
        yield make_node("Div", [f"{name}.even", f"{name}.size"], [f"{name}.divided"])
