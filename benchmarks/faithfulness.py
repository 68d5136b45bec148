"""Gate faithfulness: does a word's gate say how much the word depends on the photo?

Each caption's words are forced again under another photo's condition. The measure is Spearman's
correlation, over all words, between the gate and the drop in log-probability.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from gatecap.backend import Perception, Stepper
from gatecap.bundle.folder import Bundle
from gatecap.images import read_pixels
from gatecap.onnx_backend import OnnxBackend
from gatecap.pipeline import Pipeline
from gatecap.text.vocabulary import START
from gatecap_trainer.data.photos import list_photos
from gatecap_trainer.progress import track


def faithfulness(pipeline: Pipeline, decoder: Stepper, photos: Sequence[Perception]) -> float:
    gates: list[float] = []
    drops: list[float] = []
    for photo, other in zip(photos, [*photos[1:], photos[0]], strict=True):
        draft = pipeline.draft(photo, pipeline.plan())
        pipeline.complete([draft], decoder)
        state, previous = np.zeros((1, pipeline.manifest.decoder.state_size), np.float32), START
        for word in draft.search.best.written:
            if word.token != previous:  # the words of a name are one step
                step = decoder.step(np.array([[previous]]), state, other.condition[None])
                gates.append(word.gate)
                drops.append(word.log_prob - step.log_probs[0, word.token])
                state, previous = step.next_state, word.token
    return float(spearmanr(gates, drops).statistic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder; its photos are shuffled")
    parser.add_argument("--model", help="a bundle; the default model if left out")
    parser.add_argument("--most", type=int, default=300, help="photos")
    arguments = parser.parse_args()
    bundle = Bundle.open(arguments.model)
    backend, preprocessing = OnnxBackend(bundle), bundle.manifest.preprocessing
    photos = [
        backend.perceive(read_pixels(arguments.photos / name, preprocessing)[None])[0]
        for name in track(list_photos(arguments.photos)[: arguments.most], "Looking")
    ]
    measured = faithfulness(Pipeline(bundle.manifest), backend, photos)
    print(f"Gate faithfulness over {len(photos)} photos: {measured:.3f}")


if __name__ == "__main__":
    main()
