"""The training sentences nearest to a photo, which only the run has."""

import torch

from gatecap.arrays import Pixels
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.errors import SetupError
from gatecap.runtime.sessions import Session
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.method import load_model

_SHOWN = 10


def nearest_sentences(pixels: Pixels, bundle: Bundle, run: Run) -> list[tuple[str, float]]:
    """Each with its weight in the photo's condition."""
    if run.manifest.provenance != bundle.manifest.provenance:
        raise SetupError(
            f"the model {bundle.manifest.model_id} was not exported from {run.folder}. "
            "Pass that run's bundle as --model."
        )
    model = load_model(run)
    encoded = Session(prepare_encoder(bundle).path).run({"pixels": pixels[None]})
    found = model.neighbours({name: torch.from_numpy(x) for name, x in encoded.items()})
    if found is None:
        raise SetupError(f"{run.folder} has no memory of sentences. Leave out --run.")
    rows, weights = (x[0, :_SHOWN].tolist() for x in found)
    return [(model.sentences[row], weight) for row, weight in zip(rows, weights, strict=True)]
