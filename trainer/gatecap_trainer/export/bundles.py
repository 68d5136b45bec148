"""Write a run's graphs and manifest."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gatecap.bundle.folder import (
    ENCODER,
    ENCODER_SKELETON,
    SPACE,
    Bundle,
    graph_file,
)
from gatecap.bundle.manifest import Graph, Manifest, WeightSource
from gatecap.encoder.cache import prepare_encoder
from gatecap.encoder.download import ranges_sha256
from gatecap.encoder.quantise import probe_pictures
from gatecap.text.vocabulary import END, START, UNKNOWN
from gatecap_trainer.export.graphs import (
    Network,
    check_graph,
    save,
    to_onnx,
    write_graph,
)
from gatecap_trainer.export.skeleton import needed_ranges, strip_weights
from gatecap_trainer.models.image_encoder import published_weights
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.method import load_model
from gatecap_trainer.runs.trained import TorchGraph
from gatecap_trainer.tensor_files import Tensors, write_tensors

log = logging.getLogger(__name__)


def export_run(run: Run, folder: Path) -> Bundle:
    """Fill the empty `folder`. It gets no encoder weights if they can be fetched again."""
    trained = load_model(run)
    graphs = trained.graphs()
    listed = tuple(Graph(graph.name, graph.full_precision) for graph in graphs)
    manifest = replace(run.manifest, graphs=listed)
    encoder, *small = _networks(graphs, manifest)
    for network in small:
        log.info("Exporting and checking the %s.", network.name.replace("_", " "))
        write_graph(network, folder / graph_file(network.name))

    log.info("Exporting and checking the encoder.")
    source = _write_encoder(encoder, run, folder)
    manifest = replace(manifest, encoder_source=source)
    if space := trained.space():
        write_tensors(folder / SPACE, {"space": space})
    bundle = Bundle.seal(folder, manifest)
    check_graph(prepare_encoder(bundle, "fp32").path, encoder)
    return bundle


def _write_encoder(encoder: Network, run: Run, folder: Path) -> WeightSource | None:
    """Where its weights can be fetched, if they are left out."""
    default = Bundle.open()
    source = default.manifest.encoder_source
    if source and source.repository == run.recipe.encoder.name and "regions" in encoder.outputs:
        # The very same file, so that the encoder that users have cached serves this model too.
        (folder / ENCODER).mkdir()
        shutil.copyfile(default.verified(ENCODER_SKELETON), folder / ENCODER_SKELETON)
        return source
    model = to_onnx(encoder)
    if not (published := published_weights(run.recipe.encoder)):
        save(model, folder / graph_file(ENCODER))
        return None
    source, weights = published
    strip_weights(model, weights)
    save(model, folder / ENCODER_SKELETON)
    ranges = needed_ranges(model, weights)
    return replace(source, ranges=ranges, ranges_sha256=ranges_sha256(weights, ranges))


def _networks(graphs: list[TorchGraph], manifest: Manifest) -> list[Network]:
    """The graphs with example inputs, which each gets from those before it, as in the ensemble."""
    pictures, networks = probe_pictures(manifest.preprocessing.size, 3), []
    tensors = {"pixels": torch.from_numpy(np.stack(list(pictures))), **step_examples(manifest)}
    for name, module, inputs, outputs, _ in graphs:
        networks.append(Network(name, module.eval(), {x: tensors[x] for x in inputs}, outputs))
        tensors |= networks[-1].run()
    return networks


def step_examples(manifest: Manifest) -> Tensors:
    """The decoder step's inputs. Only a model that plans has its condition here."""
    tensors = {
        "token": torch.tensor([[START], [UNKNOWN + 1], [END]]),
        "state": torch.linspace(-1, 1, 3 * manifest.decoder.state_size).reshape(3, -1),
    }
    if lexicon := manifest.lexicon:  # plans of one, two and three concepts
        concepts = torch.arange(1, lexicon.slots + 1) * torch.ones(3, lexicon.slots).tril()
        concepts = concepts.clamp(max=len(manifest.labels) + len(lexicon.words))
        tensors["condition"] = torch.cat([concepts, concepts * 0], dim=1)
        tensors["state"][:, -lexicon.slots :] = 0
    if wording := manifest.wording:  # the first words, each with a lift
        words = torch.arange(wording.slots).expand(3, -1)
        tensors["condition"] = torch.cat([words, words / wording.slots], dim=1)
    return tensors
