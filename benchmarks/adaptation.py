"""Score `gatecap adapt` on a sample of a field's text, beside picking a sentence by consensus.

python benchmarks/adaptation.py sentences.txt.gz photos references.json
"""

import argparse
import gzip
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.data.corpus import Corpus, build_corpus
from gatecap_trainer.data.photos import Photos, list_photos
from gatecap_trainer.evaluation.references import read_references
from gatecap_trainer.evaluation.scores import score_captions
from gatecap_trainer.methods.consensus.agreement import Agreement, Neighbours
from gatecap_trainer.tokens import token_rows

_NEAREST, _TEMPERATURE = 30, 0.08


def by_consensus(corpus: Corpus, photos: Tensor, base: Base, embedder: Embedder) -> list[str]:
    """No decoder and no student. It is centred on the photos that it captions, which helps it."""
    texts = [corpus.tokenizer.join(x.tokens) for x in corpus.sentences]
    sentences = embedder.texts(texts, "Embedding every sentence")
    cosines = F.normalize(photos - photos.mean(0)) @ F.normalize(sentences - sentences.mean(0)).T
    scores, rows = (cosines + _TEMPERATURE * torch.tensor(corpus.weights).log()).topk(_NEAREST)
    neighbours = Neighbours(rows.numpy(), (scores / _TEMPERATURE).softmax(dim=1).numpy())
    tokens = token_rows([x.tokens for x in corpus.sentences], Vocabulary(corpus.words))
    best = Agreement(tokens, base.recipe.agreement).of_nearest(_NEAREST, neighbours).argmax(axis=1)
    return [texts[row[at]] for row, at in zip(neighbours.rows, best, strict=True)]


def gatecap(*arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name("gatecap"), *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="gzipped UTF-8, a sentence a line")
    parser.add_argument("photos", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--sentences", type=int, default=3000, help="0 takes all, with no baseline")
    given = parser.parse_args()
    lines = gzip.decompress(given.text.read_bytes()).decode().splitlines()
    lines = random.Random(0).sample(lines, given.sentences) if given.sentences else lines

    with TemporaryDirectory() as scratch:
        text, bundle, results = (Path(scratch, x) for x in ("text.txt", "bundle", "results.jsonl"))
        text.write_text("\n".join(lines) + "\n", encoding="utf-8")
        gatecap("adapt", "--text", text, "--output", bundle)
        gatecap("caption", given.photos, "--model", bundle, "--output", results)
        gatecap("evaluate", results, "--references", given.references, "--metrics", "cider")
    if given.sentences:
        base, answers = Base.open("default"), read_references(given.references)
        embedder = Embedder(base, torch.device("cpu"))
        photos = Photos.read(given.photos, list_photos(given.photos), base.manifest.preprocessing)
        corpus = build_corpus(lines, base.recipe.text)
        picked = by_consensus(corpus, embedder.photos(photos), base, embedder)
        references = {name: answers.for_photo(name) or [] for name in photos.names}
        scores = score_captions(dict(zip(photos.names, picked, strict=True)), references, ["cider"])
        print(f"By consensus, with no decoder: CIDEr {100 * scores['CIDEr']:.1f}")


if __name__ == "__main__":
    main()
