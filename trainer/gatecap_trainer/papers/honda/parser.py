"""Which noun each adjective describes, by spaCy's dependency parse."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gatecap.arrays import Floats, Ints
from gatecap.errors import SetupError
from gatecap.options import MAX_WORDS
from gatecap_trainer.tokens import Sentence
from gatecap_trainer.vector_cache import VectorCache, key_of

if TYPE_CHECKING:
    from spacy.language import Language

NO_NOUN = -1
_UNUSED_PARTS = ("tagger", "attribute_ruler", "lemmatizer", "ner", "senter")


class AdjectiveParser:
    def __init__(self, model: str) -> None:
        self._model = model
        self._cache = VectorCache(f"adjectives {model}")

    def described_nouns(self, sentences: Sequence[Sentence]) -> Ints:
        """(sentences, MAX_WORDS): at an adjective's place its noun's place, else NO_NOUN."""
        keys = [key_of(sentence.plain.encode()) for sentence in sentences]
        places = self._cache.vectors(keys, sentences, self.parse, batch_size=512, description=None)
        return places.astype(np.int64)

    def parse(self, sentences: list[Sentence]) -> Floats:
        from spacy.tokens import Doc

        # Our words go in as they are, so that places in the parse are places in the sentence.
        documents = (Doc(self.language.vocab, words=list(x.tokens)) for x in sentences)
        places = np.full((len(sentences), MAX_WORDS), NO_NOUN, np.float32)
        for row, parsed in zip(places, self.language.pipe(documents, batch_size=128), strict=True):
            for token in parsed:
                if token.dep_ == "amod":
                    row[token.i] = token.head.i
        return places

    @cached_property
    def language(self) -> "Language":
        return load_spacy(self._model)


def load_spacy(model: str) -> "Language":
    import spacy

    try:
        return spacy.load(model, exclude=_UNUSED_PARTS)
    except OSError as error:
        raise SetupError(
            f"this needs the spaCy model {model}, which is not installed. Run: "
            f"python -m spacy download {model}; or name another with --set mining.parser=NAME."
        ) from error
