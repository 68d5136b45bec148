"""Rewriting a graph, with the same results, so that a GPU runs all of it.

ONNX Runtime gives the CPU any operator that has no CUDA kernel for its types, and says nothing.
"""

from collections.abc import Iterator

import onnx
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node

_GATHER_ND_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT64, TensorProto.BOOL)


def rewrite_for_gpu(model: onnx.ModelProto) -> bool:
    """Whether anything changed."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    nodes = list(_cast_pixels_first(graph))
    changed = bool(nodes)
    for node in graph.node:
        replacement = _as_float_product(node) or _as_gather(node, constants, makers)
        nodes += replacement or [node]
        changed |= bool(replacement)
    del graph.node[:]
    graph.node.extend(nodes)
    return changed


def _cast_pixels_first(graph: onnx.GraphProto) -> Iterator[NodeProto]:
    """TensorRT can do nothing with uint8 but cast it, and encoders begin by transposing."""
    if takers := [x for x in graph.node if "pixels" in x.input and x.op_type != "Cast"]:
        for node in takers:
            node.input[:] = ["pixels.float" if x == "pixels" else x for x in node.input]
        yield make_node("Cast", ["pixels"], ["pixels.float"], to=TensorProto.FLOAT)


def _as_float_product(node: NodeProto) -> list[NodeProto]:
    """CUDA multiplies no uint8. Floats hold the sums exactly, up to 1,024 terms of 128 by 128."""
    if node.op_type != "MatMulInteger" or len(node.input) != 4:
        return []
    (name,), nodes = node.output, []
    for side, codes, zero in zip("ab", node.input[:2], node.input[2:], strict=True):
        nodes += [
            make_node("Cast", [codes], [f"{name}.{side}.codes"], to=TensorProto.FLOAT),
            make_node("Cast", [zero], [f"{name}.{side}.zero"], to=TensorProto.FLOAT),
            make_node("Sub", [f"{name}.{side}.codes", f"{name}.{side}.zero"], [f"{name}.{side}"]),
        ]
    return [
        *nodes,
        make_node("MatMul", [f"{name}.a", f"{name}.b"], [f"{name}.float"]),
        make_node("Cast", [f"{name}.float"], [name], to=TensorProto.INT32),
    ]


def _as_gather(
    node: NodeProto, constants: dict[str, TensorProto], makers: dict[str, NodeProto]
) -> list[NodeProto]:
    """PyTorch exports `table[rows]` as GatherND, which CUDA lacks for small integers."""
    if node.op_type != "GatherND" or any(attribute.i for attribute in node.attribute):
        return []
    table, indices = constants.get(node.input[0]), makers.get(node.input[1])
    if not table or table.data_type in _GATHER_ND_TYPES:
        return []
    if not indices or indices.op_type != "Unsqueeze":
        return []
    rows, axes = indices.input
    if axes not in constants or numpy_helper.to_array(constants[axes]).tolist() != [-1]:
        return []
    return [make_node("Gather", [table.name, rows], node.output)]
