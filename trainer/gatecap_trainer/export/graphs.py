"""Turning a PyTorch module into an ONNX graph, and holding the graph to the module."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from gatecap.errors import SetupError
from gatecap.runtime.sessions import Session

# The newest that Triton's container reads.
_OPSET, _IR_VERSION = 20, 10
_MIN_HALVED = 4096  # elements
# The largest error allowed, as a share of the output's largest value.
_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Network:
    """`inputs` are examples, in a batch of at least 3."""

    name: str
    module: nn.Module
    inputs: Mapping[str, Tensor]
    outputs: tuple[str, ...]

    @torch.no_grad()
    def run(self) -> dict[str, Tensor]:
        results = self.module(*self.inputs.values())
        results = results if isinstance(results, tuple) else (results,)
        return dict(zip(self.outputs, results, strict=True))


def write_graph(network: Network, path: Path, *, optimise: bool = True) -> None:
    """Export and check a graph. Its large weights are halved, in the module too."""
    round_to_half(network.module)
    model = to_onnx(network, optimise=optimise)
    store_as_half(model)
    check_graph(save(model, path), network)


def save(model: onnx.ModelProto, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def to_onnx(network: Network, *, optimise: bool = True) -> onnx.ModelProto:
    """The network's graph. An unoptimised one is made sooner, and its weights keep their names."""
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    batch = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network.module.eval(),
            tuple(tensor[:2].clone() for tensor in network.inputs.values()),
            input_names=list(network.inputs),
            output_names=list(network.outputs),
            dynamic_shapes=[{0: batch} for _ in network.inputs],
            opset_version=_OPSET,
            optimize=optimise,
            verbose=False,
        )
    assert program
    model: onnx.ModelProto = program.model_proto
    model.ir_version = _IR_VERSION
    graph = model.graph
    taken = {name for node in graph.node for name in node.input}
    for unused in [x for x in graph.initializer if x.name not in taken]:
        graph.initializer.remove(unused)
    # The exporter's notes hold stack traces, and so the paths of the machine that ran it.
    del graph.value_info[:], graph.metadata_props[:]
    for notes in (graph.node, graph.initializer, graph.input, graph.output):
        for entry in notes:
            entry.ClearField("metadata_props")
            entry.ClearField("doc_string")
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def round_to_half(module: nn.Module) -> None:
    """Give the module the weights that `store_as_half` keeps, so that the two can be compared."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point() and tensor.numel() >= _MIN_HALVED:
            tensor.copy_(tensor.half())


def store_as_half(model: onnx.ModelProto) -> None:
    """Halve the file. ONNX Runtime widens the weights again once, as it loads them."""
    for initializer in model.graph.initializer:
        values, name = numpy_helper.to_array(initializer), initializer.name
        is_large = values.dtype == np.float32 and values.size >= _MIN_HALVED
        if is_large and np.array_equal(values, values.astype(np.float16)):
            initializer.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            widen = onnx.helper.make_node(
                "Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT
            )
            model.graph.node.insert(0, widen)


def check_graph(path: Path, network: Network) -> None:
    """Compare a graph with its module, at two batch sizes that it was not traced with."""
    session, expected = Session(path), network.run()
    for rows in (slice(1), slice(None)):
        actual = session.run({name: x[rows].numpy() for name, x in network.inputs.items()})
        for name, tensor in expected.items():
            wanted = tensor[rows].numpy()
            same_shape = actual[name].shape == wanted.shape
            error = np.abs(actual[name] - wanted).max() if same_shape else np.inf
            if not error <= _TOLERANCE * max(np.abs(wanted).max(), 1e-3):
                raise SetupError(
                    f'the exported {network.name} differs from PyTorch by {error:.3g} in "{name}". '
                    "Nothing was written. Try the versions of torch and onnx in requirements.lock."
                )
