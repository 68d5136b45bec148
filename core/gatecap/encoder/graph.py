"""Reading and rewriting an ONNX graph."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

CONTRIB = "com.microsoft"  # the domain of ONNX Runtime's own operators


class GraphEditor:
    """Look-ups describe the graph as it was given. Changes take effect in `finish`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self.nodes = list(model.graph.node)
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.producers = {name: node for node in self.nodes for name in node.output}
        self._outputs = {tensor.name for tensor in model.graph.output}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self._readers[name].append(node)
        self._replacements: dict[str, tuple[NodeProto, ...]] = {}

    def readers(self, name: str) -> list[NodeProto]:
        return self._readers[name]

    def is_only_for(self, name: str, nodes: list[NodeProto]) -> bool:
        """Whether a tensor can change without anything but `nodes` seeing it."""
        return name not in self._outputs and len(self._readers[name]) == len(nodes)

    def products(self) -> dict[str, list[NodeProto]]:
        """By their input, the products with a matrix of weights that nothing else uses."""
        products = defaultdict(list)
        for node in self.nodes:
            if node.op_type != "MatMul" or node.input[0] not in self.producers:
                continue
            weight = self.constants.get(node.input[1])
            is_matrix = weight and len(weight.dims) == 2 and weight.data_type == weight.FLOAT
            if is_matrix and self.is_only_for(node.input[1], [node]):
                products[node.input[0]].append(node)
        return products

    def value(self, name: str) -> NDArray[Any]:
        return numpy_helper.to_array(self.constants[name])

    def store(self, name: str, value: NDArray[Any] | np.generic) -> str:
        """Set a constant, and give its name."""
        if name not in self.constants:
            self.constants[name] = self._model.graph.initializer.add()
        self.constants[name].CopyFrom(numpy_helper.from_array(np.asarray(value), name))
        return name

    def replace(self, node: NodeProto, *nodes: NodeProto) -> None:
        self._replacements[node.output[0]] = nodes

    def finish(self) -> None:
        """Also drops whatever no output needs any more."""
        graph, needed, kept = self._model.graph, set(self._outputs), []
        nodes = [new for old in self.nodes for new in self._replacements.get(old.output[0], [old])]
        for node in reversed(nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        del graph.node[:], graph.value_info[:]
        graph.node.extend(reversed(kept))
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in needed:
                del graph.initializer[index]
        imported = {opset.domain for opset in self._model.opset_import}
        if CONTRIB in {node.domain for node in kept} - imported:
            self._model.opset_import.append(helper.make_opsetid(CONTRIB, 1))


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    values = (helper.get_attribute_value(x) for x in node.attribute if x.name == name)
    return next(values, default)
