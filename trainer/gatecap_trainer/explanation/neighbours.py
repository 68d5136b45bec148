"""The training sentences nearest to a photo, which only the run has."""

import torch

from gatecap.arrays import Pixels
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.errors import SetupError
from gatecap.runtime.sessions import Session
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.runs.folder import SENTENCES, Run
from gatecap_trainer.runs.trained import Parts

_SHOWN = 10


def nearest_sentences(pixels: Pixels, bundle: Bundle, run: Run) -> list[tuple[str, float]]:
    """Each with its weight in the photo's condition."""
    if run.manifest.provenance != bundle.manifest.provenance:
        raise SetupError(
            f"the model {bundle.manifest.model_id} was not exported from {run.folder}. "
            "Pass that run's bundle as --model."
        )
    memory = Parts.load(run).condition
    if not isinstance(memory, Memory):
        raise SetupError(f"{run.folder} has no memory of sentences. Leave out --run.")
    features = Session(prepare_encoder(bundle).path).run({"pixels": pixels[None]})["features"]
    query = memory.queries(memory.project(torch.from_numpy(features)))
    rows, weights = (x[0, :_SHOWN].tolist() for x in memory.search(query, memory.vectors()))
    sentences = (run.folder / SENTENCES).read_text(encoding="utf-8").split("\n")
    return [(sentences[row], weight) for row, weight in zip(rows, weights, strict=True)]
