"""Does a model write its captions, or retrieve them? The study's measures, for a consensus run."""

import argparse
from pathlib import Path

import torch

from gatecap_trainer.evaluation.layout import points
from gatecap_trainer.evaluation.scores import tokenise
from gatecap_trainer.loop.validation import caption_conditions
from gatecap_trainer.methods.base import load_model
from gatecap_trainer.methods.consensus.model import ConsensusModel
from gatecap_trainer.models.image_encoder import identity, load_image_encoder
from gatecap_trainer.papers.study.retrieval import NEAREST_SENTENCES, retrieval_measures
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import read_referenced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="its folder, since a bundle holds no sentence")
    parser.add_argument("photos", type=Path)
    parser.add_argument("references", type=Path)
    arguments = parser.parse_args()
    run = Run.open(arguments.run)
    model, encoder = load_model(run), load_image_encoder(run.recipe.encoder)
    if not isinstance(model, ConsensusModel):
        raise SystemExit(f"{run.folder} has no memory of sentences.")
    found = read_referenced(arguments.photos, arguments.references, encoder.preprocessing)
    features = torch.from_numpy(
        found.photos.through(encoder, identity(run.recipe.encoder), torch.device("cpu"))
    )
    memory, sentences, scores = model.memory, model.sentences, model.tagger(features).numpy()
    conditions = torch.cat([memory(part)[0] for part in features.split(64)]).numpy()
    captions = [x.text for x in caption_conditions(model.decoder, run.manifest, conditions, scores)]
    rows, _ = memory.search(memory.queries(memory.project(features)), memory.vectors())
    nearest = [[sentences[row] for row in own[:NEAREST_SENTENCES]] for own in rows.tolist()]

    measures = tokenise(captions, found.references).scores(["cider"])
    measures |= retrieval_measures(captions, found.references, nearest, sentences)
    for name, value in measures.items():
        print(f"{name:26}{points(value):>7}")


if __name__ == "__main__":
    main()
