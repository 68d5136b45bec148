"""Replace a graph's products with int8 ones, which scale their inputs as they run."""

from collections.abc import Iterator

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto
from onnx.helper import make_node

from gatecap.arrays import Floats
from gatecap.encoder.graph import CONTRIB, GraphEditor
from gatecap.encoder.smoothquant import can_even_out

_FIRST_OPSET = 18  # in which a reduction takes its axes as an input
# GELU is never under -0.17, so few of a byte's values need to stand for less than zero.
_GELU_DIP, _GELU_ZERO = 0.17, 32


def use_int8_products(model: onnx.ModelProto) -> None:
    """Convolutions stay as they are: dynamic int8 ones are slower than fp32."""
    graph = GraphEditor(model)
    is_old = any(not x.domain and x.version < _FIRST_OPSET for x in model.opset_import)
    for name, products in graph.products().items():
        source = graph.producers[name].op_type
        # Elsewhere a few tokens may be thousands of times the rest, so each needs its own scale.
        if is_old or source == "MultiHeadAttention" or can_even_out(graph, name, products):
            parts = [f"{name}.bytes", f"{name}.scale", f"{name}.zero"]
            steps, multiply = [make_node("DynamicQuantizeLinear", [name], parts)], _product
        else:
            steps, multiply = list(_by_token(graph, name, source == "Gelu")), _product_by_token
        for node in products:
            graph.replace(node, *steps, *multiply(graph, node))
            steps = []
    graph.finish()


def quantise_weight(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Codes, and a scale for each column.

    A CPU without VNNI adds the products of two neighbouring rows in 16 bits. So each pair of codes
    is kept to a sum of 128, which no bytes can overflow, and all CPUs give the same integers.
    """
    pairs = weight[:-1:2] + weight[1::2]
    peaks = np.maximum(np.abs(weight).max(axis=0), np.abs(pairs).max(axis=0, initial=0))
    scales = (peaks / 127).clip(min=np.finfo(np.float32).tiny)
    return np.rint(weight / scales).astype(np.int8), scales


def _by_token(graph: GraphEditor, name: str, is_gelu: bool) -> Iterator[NodeProto]:
    zero, least = (_GELU_ZERO, _GELU_DIP / _GELU_ZERO) if is_gelu else (128, 1e-12)
    last = graph.store("int8.last", np.array([-1], np.int64))

    def node(op: str, inputs: list[str], output: str, axis: int | None = None) -> NodeProto:
        return make_node(op, inputs, [f"{name}.{output}"], axis=axis)

    if not is_gelu:
        yield node("Abs", [name], "abs")
    yield node("ReduceMax", [name if is_gelu else f"{name}.abs", last], "peak")
    yield node("Div", [f"{name}.peak", graph.store(f"{name}.top", np.float32(255 - zero))], "step")
    yield node("Max", [f"{name}.step", graph.store(f"{name}.least", np.float32(least))], "scale")
    # As rows, since QuantizeLinear takes a list of scales for one axis.
    yield node("Flatten", [name], "rows", axis=-1)
    yield node("Reshape", [f"{name}.scale", last], "scales")
    yield node("Shape", [f"{name}.scales"], "count")
    yield node("Expand", [graph.store(f"{name}.zero", np.uint8(zero)), f"{name}.count"], "zeros")
    yield node("QuantizeLinear", [f"{name}.{x}" for x in ("rows", "scales", "zeros")], "flat", 0)
    yield node("Shape", [name], "shape")
    yield node("Reshape", [f"{name}.flat", f"{name}.shape"], "bytes")


def _product(graph: GraphEditor, node: NodeProto) -> Iterator[NodeProto]:
    inputs, output = _operands(graph, node, f"{node.input[0]}.scale"), node.output[0]
    if (add := _bias_after(graph, node)) is not None:
        inputs += ["", *(name for name in add.input if name != output)]
        output = add.output[0]
        graph.replace(add)
    yield make_node("MatMulIntegerToFloat", inputs, [output], domain=CONTRIB)


def _product_by_token(graph: GraphEditor, node: NodeProto) -> Iterator[NodeProto]:
    inputs = _operands(graph, node, graph.store("int8.one", np.float32(1)))
    unscaled = f"{node.output[0]}.unscaled"
    yield make_node("MatMulIntegerToFloat", inputs, [unscaled], domain=CONTRIB)
    yield make_node("Mul", [unscaled, f"{node.input[0]}.scale"], node.output)


def _operands(graph: GraphEditor, node: NodeProto, scale: str) -> list[str]:
    name, weight = node.input
    codes, scales = quantise_weight(graph.value(weight))
    graph.store(weight, codes)
    return [f"{name}.bytes", weight, scale, graph.store(f"{weight}.scales", scales), f"{name}.zero"]


def _bias_after(graph: GraphEditor, product: NodeProto) -> NodeProto | None:
    output, columns = product.output[0], graph.constants[product.input[1]].dims[1]
    adds = [node for node in graph.readers(output) if node.op_type == "Add"]
    if len(adds) != 1 or not graph.is_only_for(output, adds):
        return None
    constants = (graph.constants[name] for name in adds[0].input if name in graph.constants)
    return adds[0] if any(list(x.dims) == [columns] for x in constants) else None
