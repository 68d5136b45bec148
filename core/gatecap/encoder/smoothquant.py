"""Move the range of loud channels from a layer norm into the weights that follow it.

A transformer has a few channels that are far larger than the rest, and one int8 scale for the
whole tensor rounds the rest to zero. The graph computes what it did before, in no more steps.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import NodeProto

from gatecap.arrays import Floats, Pixels
from gatecap.encoder.graph import GraphEditor
from gatecap.runtime.sessions import Session

# How much of a channel's range moves into the weights (Xiao et al., SmoothQuant, 2023).
_SHIFT = 0.6


def can_even_out(graph: GraphEditor, name: str, products: list[NodeProto]) -> bool:
    norm = graph.producers.get(name)
    return (
        norm is not None
        and norm.op_type == "LayerNormalization"
        and all(x in graph.constants for x in norm.input[1:])
        and graph.is_only_for(name, products)
    )


def even_out(model: onnx.ModelProto, pictures: Iterable[Pixels]) -> None:
    """`pictures` show which channels are large."""
    graph = GraphEditor(model)
    products = {x: nodes for x, nodes in graph.products().items() if can_even_out(graph, x, nodes)}
    if not products:
        return
    for name, peaks in _channel_peaks(model, list(products), pictures).items():
        scales = _shift_into(graph, [node.input[1] for node in products[name]], peaks)
        norm = graph.producers[name]
        for index in range(1, len(norm.input)):  # Other norms may share its gain and bias.
            even = graph.value(norm.input[index]) / scales
            norm.input[index] = graph.store(f"{name}.even{index}", even)
    graph.finish()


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


def _shift_into(graph: GraphEditor, weights: list[str], peaks: Floats) -> Floats:
    """Scale each weight's rows, and return by how much."""
    matrices = [graph.value(weight) for weight in weights]
    row_peaks = np.max([np.abs(matrix).max(axis=1) for matrix in matrices], axis=0)
    # A channel that these pictures leave quiet may be loud in a photo.
    peaks = peaks.clip(min=max(float(np.median(peaks)) / 2, 1e-5))
    scales: Floats = (peaks**_SHIFT / row_peaks.clip(min=1e-5) ** (1 - _SHIFT)).astype(np.float32)
    for weight, matrix in zip(weights, matrices, strict=True):
        graph.store(weight, matrix * scales[:, None])
    return scales
