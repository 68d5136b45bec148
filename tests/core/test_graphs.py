"""Everything follows the manifest's list of graphs."""

import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from gatecap import Captioner, SetupError
from gatecap.bundle.folder import Bundle, graph_file
from gatecap.bundle.signatures import read_signatures
from gatecap.encoder.quantise import probe_pictures
from gatecap.onnx_backend import OnnxBackend
from gatecap.pipeline import BLANK_WARNING, Pipeline


def test_the_listed_outputs_reach_perception(long_bundle):
    pixels = np.stack(list(probe_pictures(32, 3)))
    perceptions = OnnxBackend(Bundle.open(long_bundle)).perceive(pixels)
    assert len(perceptions) == 3
    for _, scores, _, extras in perceptions:
        assert list(extras) == ["regions", "best_region", "doubts"]
        assert extras["best_region"].tolist() == extras["regions"].argmax(axis=0).tolist()
        assert extras["doubts"].tolist() == (1 - scores).tolist()


def test_a_batch_with_blanks_gives_each_photo_its_own_caption(toy_bundle):
    bundle = Bundle.open(toy_bundle)
    backend, pipeline = OnnxBackend(bundle), Pipeline(bundle.manifest)
    assert backend.precision == "int8"
    # Dim photos would show most if they shared int8's scale with bright ones.
    first, second, third = probe_pictures(32, 3)
    photos = [first, np.zeros_like(first), second // 2 + 64, third]
    captions = pipeline.complete(pipeline.begin(photos, pipeline.constrain(), backend), backend)
    assert captions == list(map(Captioner(bundle.manifest, backend).caption, photos))
    assert captions[1].warnings == (BLANK_WARNING,)


@pytest.mark.parametrize(
    ("interface", "extras", "cause"),
    [
        ("(float[N,7] absent) => (float[N,7] y)", (), "verifier takes.*absent"),
        ("(float[N,8] scores) => (float[N,8] y)", (), "verifier takes.*scores"),
        ("(float[N,7] scores) => (float[N,7] pixels)", (), "the name of the photo"),
        ("(float[N,7] scores) => (float[N] y)", (), "for one number"),
        ("(float[N,7] scores) => (float[1,7] y)", (), "free batch axis"),
        ("(float[N,7] scores) => (float[N,M] y)", (), "fixed ones"),
        ("(float[N,7] scores) => (bool[N,7] y)", (), "float, int64 or uint8"),
        ("(float[N,7] scores) => (float[N,7] y)", ("z",), 'no graph of toy gives "z"'),
    ],
)
def test_graphs_that_do_not_fit_are_refused(long_bundle, tmp_path, interface, extras, cause):
    folder = shutil.copytree(long_bundle, tmp_path / "bundle")
    graph = onnx.parser.parse_graph(f"graph {interface} {{}}")
    onnx.save(onnx.helper.make_model(graph), folder / graph_file("verifier"))
    manifest = replace(Bundle.open(folder).manifest, extra_outputs=extras)
    with pytest.raises(SetupError, match=cause):
        read_signatures(Bundle(folder, manifest))
