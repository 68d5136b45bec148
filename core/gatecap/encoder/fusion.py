"""Rewrites that change no result, and that ONNX Runtime does not find in PyTorch's graphs."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto
from onnx.helper import make_node

from gatecap.encoder.graph import CONTRIB, GraphEditor, attribute

# How PyTorch exports scaled_dot_product_attention. A step is an operator or a Transpose's order.
_Steps = Sequence[str | list[int]]
_SPLIT_HEADS: _Steps = ("Reshape", [0, 2, 1, 3])
_QUERY: _Steps = (*_SPLIT_HEADS, "Mul")
_KEY: _Steps = (*_SPLIT_HEADS, "Reshape", [0, 2, 1], "Reshape", "Mul")
_ATTEND: _Steps = ("MatMul", "Softmax", "MatMul", [0, 2, 1, 3], "Reshape")
_ATTEND_WITH_BIAS: _Steps = ("MatMul", "Add", *_ATTEND[1:])


def fold_weights(model: onnx.ModelProto) -> None:
    """Weights that are split or transposed on their way to a product can then be quantised."""
    graph = GraphEditor(model)
    for node in graph.nodes:
        if not all(name in graph.constants for name in node.input):
            continue
        if node.op_type == "Transpose":
            values = [graph.value(node.input[0]).transpose(attribute(node, "perm"))]
        elif node.op_type == "Split":
            whole, axis = graph.value(node.input[0]), attribute(node, "axis", 0)
            sizes = [-(-whole.shape[axis] // len(node.output))] * len(node.output)
            if len(node.input) > 1:
                sizes = graph.value(node.input[1]).tolist()
            values = np.split(whole, np.cumsum(attribute(node, "split", sizes))[:-1], axis)
        else:
            continue
        for name, value in zip(node.output, values, strict=True):
            graph.store(name, value)
        graph.replace(node)
    graph.finish()


def fuse_attention(model: onnx.ModelProto) -> None:
    """The fused operator keeps each head's scores in the CPU's cache, and transposes less."""
    graph = GraphEditor(model)
    for node in graph.nodes:
        if fused := _attention_ending_in(graph, node):
            graph.replace(node, *fused)
    graph.finish()


def _attention_ending_in(graph: GraphEditor, last: NodeProto) -> list[NodeProto]:
    name = last.output[0]
    if not (attend := _chain(graph, name, _ATTEND) or _chain(graph, name, _ATTEND_WITH_BIAS)):
        return []
    scores, *added, softmax, mix = attend[:-2]
    query = _chain(graph, scores.input[0], _QUERY)
    key = _chain(graph, scores.input[1], _KEY)
    value = _chain(graph, mix.input[1], _SPLIT_HEADS)
    if not (query and key and value) or attribute(softmax, "axis", -1) != -1:
        return []
    settings = [node.input[1] for node in (query[-1], key[-1], query[0], key[0], value[0], last)]
    if not all(x in graph.constants for x in settings):
        return []
    query_scale, key_scale, *shapes, joined = (graph.value(x).squeeze().tolist() for x in settings)
    batch, tokens, heads, width = shapes[0]
    sources = [chain[0].input[0] for chain in (query, key, value)]
    if (
        not isinstance(query_scale, float)
        or not isinstance(key_scale, float)
        or shapes.count(shapes[0]) != len(shapes)
        or joined != [batch, tokens, heads * width]
        # A projection's result is (batch, tokens, channels), which the fused operator needs.
        or not all(_chain(graph, x, ("MatMul", "Add")) for x in sources)
    ):
        return []
    nodes, scale = [], query_scale * key_scale
    for add in added:  # the fused operator takes a bias for each pair of tokens
        square = graph.store(f"{name}.square", np.array([1, 1, tokens, tokens], np.int64))
        nodes.append(make_node("Expand", [add.input[1], square], [f"{name}.bias"]))
        sources += ["", "", f"{name}.bias"]
    fused = make_node(
        "MultiHeadAttention", sources, [name], domain=CONTRIB, num_heads=heads, scale=scale
    )
    return [*nodes, fused]


def _chain(graph: GraphEditor, name: str, steps: _Steps) -> list[NodeProto]:
    """The nodes that lead to `name` through their first inputs, if they are these steps."""
    nodes: list[NodeProto] = []
    for step in reversed(steps):
        node = graph.producers.get(name)
        if node is None or step not in (node.op_type, attribute(node, "perm")):
            return []
        nodes.insert(0, node)
        name = node.input[0]
    return nodes
