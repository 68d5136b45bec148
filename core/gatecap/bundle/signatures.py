"""What each graph takes and gives. A name means the latest tensor that was given under it."""

from collections.abc import Iterable
from typing import NamedTuple

import onnx

from gatecap.bundle.folder import ENCODER, ENCODER_SKELETON, Bundle, graph_file
from gatecap.bundle.manifest import ENSEMBLE
from gatecap.errors import SetupError

_TYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "TYPE_FP32",
    onnx.TensorProto.INT64: "TYPE_INT64",
    onnx.TensorProto.UINT8: "TYPE_UINT8",
}


class Tensor(NamedTuple):
    """A graph's input or output, in Triton's terms."""

    name: str
    data_type: str
    dims: tuple[int, ...]  # without the batch


class Signature(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]


def read_signatures(bundle: Bundle) -> dict[str, Signature]:
    """The graphs' and the ensemble's signatures. Raises SetupError if the graphs do not fit."""
    manifest = bundle.manifest
    signatures = {name: _read(bundle, name) for name in manifest.graph_names}
    given = {tensor.name: tensor for tensor in signatures[ENCODER].inputs}
    for name in manifest.graph_names[:-1]:
        inputs, outputs = signatures[name]
        if lacking := [x for x in inputs if given.get(x.name) != x]:
            raise SetupError(f"the graph {name} takes {lacking[0]}, which none before it gives.")
        if any(x.name == "pixels" for x in outputs):
            raise SetupError(f'the graph {name} gives "pixels", which is the name of the photo.')
        given |= {tensor.name: tensor for tensor in outputs}
    has_plan = manifest.lexicon or manifest.wording
    needed = ["condition"] * (not has_plan) + ["scores", *manifest.extra_outputs]
    if missing := [name for name in needed if name not in given]:
        raise SetupError(f'no graph of {manifest.name} gives "{missing[0]}".')
    perceived = [x for x in given.values() if x.name in (*needed, "familiarity")]
    return signatures | {ENSEMBLE: Signature(signatures[ENCODER].inputs, perceived)}


def _read(bundle: Bundle, name: str) -> Signature:
    use_skeleton = name == ENCODER and bundle.has(ENCODER_SKELETON)
    file = ENCODER_SKELETON if use_skeleton else graph_file(name)
    graph = onnx.load(bundle.folder / file).graph
    return Signature(list(_describe(name, graph.input)), list(_describe(name, graph.output)))


def _describe(graph: str, values: Iterable[onnx.ValueInfoProto]) -> Iterable[Tensor]:
    for value in values:
        tensor = value.type.tensor_type
        sizes = [dim.dim_value for dim in tensor.shape.dim]  # 0 where it is free
        if len(sizes) < 2 or sizes[0] or not all(sizes[1:]) or tensor.elem_type not in _TYPES:
            raise SetupError(
                f"the graph {graph} has {onnx.helper.printable_value_info(value)}. Triton needs "
                "float, int64 or uint8, with a free batch axis and then fixed ones: (batch, 1) "
                "for one number."
            )
        yield Tensor(value.name, _TYPES[tensor.elem_type], tuple(sizes[1:]))
