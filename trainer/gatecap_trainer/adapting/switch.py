"""One decoder step that holds several writers. Each is used whole, as it was exported."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

_NEVER = -1e4  # a log-probability
_INPUTS, _OUTPUTS = ("token", "state", "condition"), ("log_probs", "gate", "next_state")


class _Nodes:
    """A graph in the making."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._prefix = prefix

    def add(self, kind: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """An input is a tensor's name, or an array."""
        names = [
            x
            if isinstance(x, str)
            else self.add("Constant", value=numpy_helper.from_array(np.array(x)))
            for x in inputs
        ]
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def columns(self, tensor: str, start: int, count: int) -> str:
        return self.add(
            "Slice", tensor, *(np.array([x], np.int64) for x in (start, start + count, 1))
        )


def with_writer(older: onnx.ModelProto, newest: onnx.ModelProto, number: int) -> onnx.ModelProto:
    """`newest` answers the rows whose condition begins with `number`, and `older` the others."""
    models, graph = (older, newest), _Nodes(f"switch_{number}/")
    widths = [_widths(x) for x in models]
    starts = (int(number == 1), 1)  # `older` may be a switch itself, which reads the number
    widest = {name: max(x[name] for x in widths) for name in widths[0]}
    widest["condition"] = max(x["condition"] + at for x, at in zip(widths, starts, strict=True))
    is_newest = graph.add("Equal", graph.columns("condition", 0, 1), np.float32(number))
    results, weights = [], list[TensorProto]()
    for model, own, start, is_used, prefix in zip(
        models,
        widths,
        starts,
        (graph.add("Not", is_newest), is_newest),
        ("older/", "newest/"),
        strict=True,
    ):
        # The other writer's rows are zeros, since their tokens and concepts may be out of range.
        graph.add("Where", is_used, "token", np.int64(0), output=f"{prefix}token")
        for name, at in (("state", 0), ("condition", start)):
            given = graph.columns(name, at, own[name])
            graph.add("Where", is_used, given, np.float32(0), output=prefix + name)
        inner = compose.add_prefix_graph(model.graph, prefix)
        graph.nodes += inner.node
        weights += inner.initializer
        for name in _OUTPUTS:
            edges = np.array([0, 0, 0, widest[name] - own[name]], np.int64)
            filler = np.float32(_NEVER * (name == "log_probs"))
            results.append(graph.add("Pad", prefix + name, edges, filler))
    for at, name in enumerate(_OUTPUTS):
        graph.add("Where", is_newest, results[at + len(_OUTPUTS)], results[at], output=name)
    inputs, outputs = (
        [
            helper.make_tensor_value_info(
                x, TensorProto.INT64 if x == "token" else TensorProto.FLOAT, ["batch", widest[x]]
            )
            for x in names
        ]
        for names in (_INPUTS, _OUTPUTS)
    )
    whole = helper.make_graph(graph.nodes, "decoder_step", inputs, outputs, weights)
    return helper.make_model(whole, ir_version=newest.ir_version, opset_imports=newest.opset_import)


def _widths(model: onnx.ModelProto) -> dict[str, int]:
    values = (*model.graph.input, *model.graph.output)
    return {x.name: x.type.tensor_type.shape.dim[1].dim_value for x in values}
