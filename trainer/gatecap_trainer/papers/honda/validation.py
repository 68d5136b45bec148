"""Captioning during training, by the very rule that serves users."""

import numpy as np

from gatecap import Caption
from gatecap.arrays import Floats
from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.pipeline import Pipeline
from gatecap_trainer.models.stepper import TorchStepper
from gatecap_trainer.papers.honda.decoder import GatedDecoder

_DECODED_TOGETHER = 512


def caption_conditions(
    decoder: GatedDecoder, manifest: Manifest, conditions: Floats, scores: Floats | None = None
) -> list[Caption]:
    """Without the detector's `scores`, no object is vetoed."""
    if scores is None:
        scores = np.broadcast_to(np.float32(1), (len(conditions), len(manifest.labels)))
    perceptions = list(map(Perception, conditions, scores))
    pipeline = Pipeline(manifest)
    captions: list[Caption] = []
    constraints = pipeline.constrain()
    for start in range(0, len(perceptions), _DECODED_TOGETHER):
        drafts = [
            pipeline.draft(x, constraints) for x in perceptions[start : start + _DECODED_TOGETHER]
        ]
        captions += pipeline.complete(
            drafts, TorchStepper(decoder.step, decoder.output.weight.device)
        )
    return captions
