"""Captioning during training, by the very rule that serves users."""

import numpy as np
import torch

from gatecap import Caption
from gatecap.arrays import Floats, Ints
from gatecap.backend import Perception, Step
from gatecap.bundle.manifest import Manifest
from gatecap.pipeline import Pipeline
from gatecap_trainer.papers.honda.decoder import GatedDecoder

_DECODED_TOGETHER = 512


class TorchStepper:
    def __init__(self, decoder: GatedDecoder) -> None:
        self._decoder = decoder

    @torch.inference_mode()
    def step(self, token: Ints, state: Floats, condition: Floats) -> Step:
        device = self._decoder.output.weight.device
        inputs = (torch.from_numpy(array).to(device) for array in (token, state, condition))
        return Step(*(output.cpu().numpy() for output in self._decoder.step(*inputs)))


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
        captions += pipeline.complete(drafts, TorchStepper(decoder))
    return captions
