"""A bundle's graphs for a GPU: in FP16 where that holds to the fp32 original on the CPU."""

import logging
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import onnx

from gatecap.arrays import Tensors
from gatecap.backend import split_outputs
from gatecap.bundle.folder import DECODER, Bundle, graph_file
from gatecap.bundle.triton_configs import FP16_FILE, GPU_FILE
from gatecap.encoder.cache import FP16_TOLERANCE
from gatecap.encoder.half import largest_error, to_half
from gatecap.encoder.quantise import probe_pictures
from gatecap.pipeline import Pipeline
from gatecap.runtime.gpu_graphs import rewrite_for_gpu
from gatecap.runtime.sessions import Session
from gatecap.text.vocabulary import START

log = logging.getLogger(__name__)

_PROBE_WORDS = 8


def add_half_graphs(bundle: Bundle) -> dict[str, str]:
    """Write FP16 copies of the graphs that bear it. Returns their file names, by graph."""
    files = {}
    for graph, examples in zip(bundle.manifest.graphs, _examples(bundle), strict=True):
        if graph.full_precision:
            continue
        name = graph.name
        path, title = bundle.folder / graph_file(name), name.replace("_", " ")
        model = to_half(onnx.load(path))
        error = largest_error(model, examples)
        if error <= FP16_TOLERANCE:
            log.info("In FP16 the %s is within %.2f%% of fp32.", title, 100 * error)
            onnx.save(model, path.with_name(FP16_FILE))
            files[name] = FP16_FILE
        else:
            fault = f"is off by {error:.1%}" if np.isfinite(error) else "overflows"
            log.warning("In FP16 the %s %s, so it stays in fp32.", title, fault)
    return files


def add_rewritten_graphs(bundle: Bundle, halved: Collection[str]) -> dict[str, str]:
    """Write fp32 copies of the other graphs, where a GPU could not run the original whole."""
    files = {}
    for name in bundle.manifest.graph_names:
        path = bundle.folder / graph_file(name)
        if name not in halved and rewrite_for_gpu(model := onnx.load(path)):
            onnx.save(model, path.with_name(GPU_FILE))
            files[name] = GPU_FILE
    return files


def _examples(bundle: Bundle) -> Iterator[Sequence[Tensors]]:
    """Each graph's inputs and outputs in fp32, as they arise in captioning a batch of pictures."""
    pixels = np.stack(list(probe_pictures(bundle.manifest.preprocessing.size)))
    tensors: Tensors = {"pixels": pixels}
    for name in bundle.manifest.graph_names[:-1]:
        tensors = {**tensors, **Session(bundle.folder / graph_file(name)).run(tensors)}
        yield [tensors]

    pipeline = Pipeline(bundle.manifest)
    perceptions = split_outputs(tensors, bundle.manifest.extra_outputs)
    # Not the graphs' `condition`, to which the pipeline may add.
    condition = np.stack(
        [pipeline.draft(x, pipeline.constrain()).search.condition for x in perceptions]
    )
    decoder, steps = Session(bundle.folder / graph_file(DECODER)), []
    token = np.full((len(pixels), 1), START, np.int64)
    state = np.zeros((len(pixels), bundle.manifest.decoder.state_size), np.float32)
    for _ in range(_PROBE_WORDS):
        inputs: Tensors = {"token": token, "state": state, "condition": condition}
        steps.append(step := {**inputs, **decoder.run(inputs)})
        token, state = step["log_probs"].argmax(axis=1, keepdims=True), step["next_state"]
    yield steps
