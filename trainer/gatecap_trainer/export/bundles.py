"""Write a run's graphs and manifest."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

from gatecap.bundle.folder import (
    CONDITION,
    DECODER,
    DETECTOR,
    ENCODER,
    ENCODER_SKELETON,
    Bundle,
    graph_file,
)
from gatecap.encoder.cache import prepare_encoder
from gatecap.encoder.download import ranges_sha256
from gatecap.encoder.quantise import probe_pictures
from gatecap.text.vocabulary import END, START, UNKNOWN
from gatecap_trainer.export.graphs import (
    Network,
    check_graph,
    round_to_half,
    store_as_half,
    to_onnx,
)
from gatecap_trainer.export.skeleton import needed_ranges, strip_weights
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.models.image_encoder import load_image_encoder, published_weights
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.trained import DecoderStep, Parts

log = logging.getLogger(__name__)


def export_run(run: Run, folder: Path) -> Bundle:
    """Fill the empty `folder`. It gets no encoder weights if they can be fetched again."""
    encoder, *small = _networks(run)
    for network in small:
        log.info("Exporting and checking the %s.", network.name.replace("_", " "))
        round_to_half(network.module)
        model = to_onnx(network)
        store_as_half(model)
        check_graph(_save(model, folder / graph_file(network.name)), network)

    log.info("Exporting and checking the encoder.")
    model, manifest = to_onnx(encoder), run.manifest
    if published := published_weights(run.recipe.encoder):
        source, weights = published
        strip_weights(model, weights)
        ranges = needed_ranges(model, weights)
        source = replace(source, ranges=ranges, ranges_sha256=ranges_sha256(weights, ranges))
        manifest = replace(manifest, encoder_source=source)
    _save(model, folder / (ENCODER_SKELETON if published else graph_file(ENCODER)))
    bundle = Bundle.seal(folder, manifest)
    check_graph(prepare_encoder(bundle, "fp32").path, encoder)
    return bundle


def _networks(run: Run) -> list[Network]:
    """Each gets its examples from those before it, as it will in the ensemble."""
    parts, networks = Parts.load(run), []
    pictures = probe_pictures(run.manifest.preprocessing.size, 3)
    tensors = {
        "pixels": torch.from_numpy(np.stack(list(pictures))),
        "token": torch.tensor([[START], [UNKNOWN + 1], [END]]),
        "state": torch.linspace(-1, 1, 3 * parts.decoder.state_size).reshape(3, -1),
    }
    detector, detector_input = parts.detector()
    condition_input = "scores" if run.recipe.decoder.sees == "labels" else "features"
    familiarity = ["familiarity"] if isinstance(parts.condition, Memory) else []
    step = DecoderStep(parts.decoder)
    for name, module, inputs, outputs in [
        (ENCODER, load_image_encoder(run.recipe.encoder), ["pixels"], ["features"]),
        (DETECTOR, detector, [detector_input], ["scores"]),
        (CONDITION, parts.condition, [condition_input], ["condition", *familiarity]),
        (DECODER, step, ["token", "state", "condition"], ["log_probs", "gate", "next_state"]),
    ]:
        networks.append(Network(name, module.eval(), {x: tensors[x] for x in inputs}, (*outputs,)))
        tensors |= networks[-1].run()
    return networks


def _save(model: onnx.ModelProto, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path
