"""Write an adapted bundle: the base's graphs as they are, and the new ones among them."""

from dataclasses import replace
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from gatecap.bundle.folder import DECODER, Bundle, graph_file
from gatecap.bundle.manifest import Graph, Manifest
from gatecap.bundle.signatures import read_signatures
from gatecap.older.field import field_outputs
from gatecap.runtime.sessions import Session
from gatecap.text.vocabulary import END, START, UNKNOWN
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.field import LearntField
from gatecap_trainer.adaptation.graphs import NAMES, OVERRULED, DecoderSwitch, OwnNames
from gatecap_trainer.export.folders import copy_slim
from gatecap_trainer.export.graphs import Network, write_graph
from gatecap_trainer.tensor_files import Tensors

_PROBES = 3


def write_bundle(
    folder: Path, base: Base, manifest: Manifest, names: OwnNames | None, field: LearntField | None
) -> Bundle:
    """Fill the empty `folder`. `manifest` lacks only the field and the new graphs."""
    copy_slim(base.bundle, folder)
    *graphs, decoder = manifest.graphs
    if names and NAMES not in manifest.graph_names:
        for graph in graphs[1:]:
            _set_aside(folder / graph_file(graph.name))
        graphs.append(Graph(NAMES, full_precision=True))
    probes = _probes(base, [folder / graph_file(x.name) for x in graphs[1:] if x.name != NAMES])
    if names:
        _write(folder, NAMES, names, {name: probes[name] for name in names.INPUTS}, OVERRULED)
    if field:
        fields = (*manifest.own_fields, field.section)
        name, outputs = f"field_{len(fields)}", field_outputs(len(fields))
        _write(folder, name, field.heads, {x: probes[x] for x in field.heads.INPUTS}, outputs)
        graphs.append(Graph(name, full_precision=True))
        switch = DecoderSwitch([*base.decoders, field.decoder])
        steps = _step_probes(base, len(fields))
        _write(folder, DECODER, switch, steps, ("log_probs", "gate", "next_state"))
        decoder = replace(decoder, full_precision=True)  # No check of FP16 would reach a field's.
        extras = (*manifest.extra_outputs, *outputs)
        manifest = replace(manifest, own_fields=fields, extra_outputs=extras)
    bundle = Bundle.seal(folder, replace(manifest, graphs=(*graphs, decoder)))
    read_signatures(bundle)  # refuses graphs that do not fit
    return bundle


def _write(
    folder: Path, name: str, module: nn.Module, inputs: Tensors, outputs: tuple[str, ...]
) -> None:
    # Unoptimised, so that the next adaptation finds the weights by their names.
    write_graph(Network(name, module, inputs, outputs), folder / graph_file(name), optimise=False)


def _set_aside(path: Path) -> None:
    """Rename the outputs that the names graph will give instead."""
    model = onnx.load(path)
    renamed = {x.name: f"base_{x.name}" for x in model.graph.output if x.name in OVERRULED}
    for output in model.graph.output:
        output.name = renamed.get(output.name, output.name)
    for tensors in (x for node in model.graph.node for x in (node.input, node.output)):
        tensors[:] = [renamed.get(name, name) for name in tensors]
    onnx.save(model, path)


def _probes(base: Base, graphs: list[Path]) -> Tensors:
    """What `graphs` make of a few made-up photos, with which to trace and check the new ones."""
    generator, cells = torch.Generator().manual_seed(0), base.recipe.regions.cells**2
    features = base.means["photo_mean"] + 0.2 * base.directions[:_PROBES]
    noise = 0.02 * torch.randn((_PROBES, cells, features.shape[1]), generator=generator)
    arrays = {"features": features.numpy(), "regions": (features.unsqueeze(1) + noise).numpy()}
    for path in graphs:
        arrays |= Session(path).run(arrays)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _step_probes(base: Base, number: int) -> dict[str, Tensor]:
    """For the first decoder and the newest."""
    first = base.decoders[0]
    sizes = {"state": first.state_size, "condition": first.condition_size + 1}
    probes = {k: torch.linspace(-1, 1, _PROBES * x).reshape(_PROBES, x) for k, x in sizes.items()}
    probes["condition"][:, -1] = torch.tensor([number, 0, number])
    return {"token": torch.tensor([[START], [UNKNOWN + 1], [END]]), **probes}
