"""A small real bundle with seeded random weights: no torch, no download, milliseconds a caption."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from gatecap.bundle.folder import CONDITION, DECODER, DETECTOR, ENCODER, Bundle, graph_file
from gatecap.bundle.manifest import DecoderInfo, Graph, Manifest, Preprocessing
from gatecap.repository import write_repository
from gatecap.text.labels import Label
from gatecap.text.vocabulary import END, Vocabulary

LABELS = (
    Label("cat", ("cats", "kitten")),
    Label("dog", ("dogs",)),
    Label("hot dog", ("hot dogs",)),
    Label("bear", ("bears",)),
    Label("teddy bear", ("teddy", "teddy bears")),
    Label("couch", ("sofa",)),
    Label("café"),
)
WORDS = (
    *("a", "the", "on", "with", "and", "red", "small", "sitting", "hot", "teddy", "café"),
    *("cat", "cats", "kitten", "dog", "dogs", "bear", "bears", "couch", "sofa"),
)
WIDTH = 16


def make_toy_bundle(folder: Path, *, seed=0, size=32, gated=True, verifier=False) -> Path:
    """Write a bundle that is also a Triton repository. Captions vary with the picture.

    `verifier` gives the encoder a second output, and adds a graph with outputs of its own.
    """
    random = np.random.default_rng(seed)
    tokens = len(Vocabulary(WORDS))

    def weights(*shape, scale=1.0):
        return (random.normal(size=shape) * scale).astype(np.float32)

    end_bias = np.zeros(tokens, np.float32)
    end_bias[END] = 2
    graphs = {
        ENCODER: _graph(
            f"""(uint8[N,{size},{size},3] pixels) => (float[N,{WIDTH}] features) {{
                cast = Cast<to=1>(pixels)
                flat = Flatten(cast)
                centred = Sub(flat, middle)
                features = MatMul(centred, w)
            }}""",
            middle=np.array(127.5, np.float32),
            w=weights(size * size * 3, WIDTH, scale=1 / (100 * size)),
        ),
        DETECTOR: _graph(
            f"""(float[N,{WIDTH}] features) => (float[N,{len(LABELS)}] scores) {{
                logits = MatMul(features, w)
                scores = Sigmoid(logits)
            }}""",
            w=weights(WIDTH, len(LABELS), scale=0.4),
        ),
        CONDITION: _graph(
            f"""(float[N,{WIDTH}] features)
                => (float[N,{WIDTH}] condition, float[N,1] familiarity) {{
                condition = Tanh(features)
                nearness = MatMul(condition, w)
                familiarity = Sigmoid(nearness)
            }}""",
            w=np.full((WIDTH, 1), 0.2, np.float32),
        ),
        DECODER: _graph(
            f"""(int64[N,1] token, float[N,{WIDTH}] state, float[N,{WIDTH}] condition)
                => (float[N,{tokens}] log_probs, float[N,1] gate, float[N,{WIDTH}] next_state) {{
                looked_up = Gather(embedding, token)
                word = Flatten(looked_up)
                joined = Concat<axis=1>(word, state, condition)
                mixed = MatMul(joined, w)
                next_state = Tanh(mixed)
                gate_logit = MatMul(next_state, key)
                gate = Sigmoid(gate_logit)
                logits = Gemm(next_state, output, bias)
                log_probs = LogSoftmax(logits)
            }}""",
            embedding=weights(tokens, WIDTH),
            w=weights(3 * WIDTH, WIDTH, scale=0.25),
            key=weights(WIDTH, 1, scale=0.5),
            output=weights(WIDTH, tokens),
            bias=end_bias,
        ),
    }
    manifest = Manifest(
        name="toy",
        preprocessing=Preprocessing(size),
        decoder=DecoderInfo(WIDTH, gated=gated),
        vocabulary=WORDS,
        labels=LABELS,
        detection_threshold=0.5,
    )
    if verifier:
        manifest = _add_verifier(graphs, manifest)
    with TemporaryDirectory() as scratch:
        for name, graph in graphs.items():
            path = Path(scratch, graph_file(name))
            path.parent.mkdir(parents=True)
            onnx.save(graph, path)
        folder.mkdir(parents=True, exist_ok=True)
        write_repository(Bundle.seal(Path(scratch), manifest), folder)
    return folder


def respelt(bundle: Path, folder: Path, words=(), **changes) -> Path:
    """A copy with a changed manifest. `words` maps its words and labels to others."""
    original, words = Bundle.open(bundle).manifest, dict(words)
    vocabulary = tuple(words.get(word, word) for word in original.vocabulary)
    labels = tuple(replace(x, name=words.get(x.name, x.name)) for x in original.labels)
    manifest = replace(original, vocabulary=vocabulary, labels=labels, **changes)
    return Bundle.seal(shutil.copytree(bundle, folder), manifest).folder


def _add_verifier(graphs, manifest):
    regions = _graph(
        f"""(float[N,{WIDTH}] features) => (float[N,4,{WIDTH // 4}] regions) {{
            regions = Reshape(features, shape)
        }}""",
        shape=np.array([0, 4, WIDTH // 4]),
    )
    for part in ("node", "initializer", "output"):
        getattr(graphs[ENCODER].graph, part).extend(getattr(regions.graph, part))
    graphs["verifier"] = _graph(
        f"""(float[N,4,{WIDTH // 4}] regions, float[N,{len(LABELS)}] scores)
            => (int64[N,{WIDTH // 4}] best_region, float[N,{len(LABELS)}] doubts,
                float[N,{len(LABELS)}] unused) {{
            best_region = ArgMax<axis=1, keepdims=0>(regions)
            doubts = Sub(one, scores)
            unused = Neg(scores)
        }}""",
        one=np.array(1, np.float32),
    )
    *before, decoder = manifest.graphs
    return replace(
        manifest,
        graphs=(*before, Graph("verifier"), decoder),
        extra_outputs=("regions", "best_region", "doubts"),
    )


def _graph(body, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> graph {body}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in initializers.items()
    )
    return model
