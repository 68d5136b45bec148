"""Does a model write its captions, or retrieve them? The study's measures, for a run."""

import argparse
from pathlib import Path

import torch

from gatecap import Captioner
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.images import read_pixels
from gatecap.runtime.sessions import Session
from gatecap_trainer.evaluation.layout import points
from gatecap_trainer.evaluation.scores import tokenise
from gatecap_trainer.methods.base import load_model
from gatecap_trainer.papers.study.retrieval import NEAREST_SENTENCES, retrieval_measures
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import read_referenced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="its folder, since a bundle holds no sentence")
    parser.add_argument("bundle", type=Path, help="exported from that run")
    parser.add_argument("photos", type=Path)
    parser.add_argument("references", type=Path)
    arguments = parser.parse_args()
    model, bundle = load_model(Run.open(arguments.run)), Bundle.open(arguments.bundle)
    preprocessing, encoder = bundle.manifest.preprocessing, Session(prepare_encoder(bundle).path)
    found = read_referenced(arguments.photos, arguments.references, preprocessing)
    paths = [arguments.photos / name for name in found.photos.names]
    captions = [x.text for x in Captioner.load(arguments.bundle).caption_many(paths)]
    outputs = [encoder.run({"pixels": read_pixels(x, preprocessing)[None]}) for x in paths]
    encoded = {name: torch.cat([torch.from_numpy(x[name]) for x in outputs]) for name in outputs[0]}
    if not (neighbours := model.neighbours(encoded)):
        raise SystemExit(f"{arguments.run} has no memory of sentences.")
    rows, sentences = neighbours[0], model.sentences
    nearest = [[sentences[row] for row in own[:NEAREST_SENTENCES]] for own in rows.tolist()]

    measures = tokenise(captions, found.references).scores(["cider"])
    measures |= retrieval_measures(captions, found.references, nearest, sentences)
    for name, value in measures.items():
        print(f"{name:26}{points(value):>7}")


if __name__ == "__main__":
    main()
