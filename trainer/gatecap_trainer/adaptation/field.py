"""From a text to a field: a memory, a decoder and word evidence of its own."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import Field, Verification
from gatecap.options import MAX_WORDS
from gatecap.text.labels import Label, LabelTable, Phrase
from gatecap.text.tokenizer import Tokenizer
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.decoder import train_decoder, warm_start
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.adaptation.evidence import fit_evidence
from gatecap_trainer.adaptation.graphs import FieldHeads
from gatecap_trainer.adaptation.memory import field_memory, teach_student, topics, with_allowances
from gatecap_trainer.adaptation.objects import find_object_words
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.spelling import learn_spelling
from gatecap_trainer.evaluation.right_words import FUNCTION_WORDS
from gatecap_trainer.loop.distributed import World
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.examples import make_examples
from gatecap_trainer.methods.consensus.targets import Targets
from gatecap_trainer.methods.naming.building import word_uses
from gatecap_trainer.methods.naming.method import common_words
from gatecap_trainer.methods.naming.settings import trust_settings
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.tokens import Tokens, token_rows

_LEAST_QUERIES = 2000


@dataclass(frozen=True)
class LearntField:
    section: Field
    heads: FieldHeads
    decoder: GatedDecoder


def learn_field(
    base: Base,
    manifest: Manifest,
    corpus: Corpus,
    photos: Tensor | None,
    not_objects: Collection[Phrase],
    embedder: Embedder,
    world: World,
) -> LearntField:
    """`manifest` is the base's, with any names that are new."""
    recipe, consensus = base.recipe, base.recipe.consensus
    sentences, words = corpus.sentences[: consensus.memory_size], Vocabulary(corpus.words)
    tokens = [x.tokens for x in sentences]
    rows = token_rows(tokens, words)
    agreement = Agreement(rows, recipe.agreement)
    student = teach_student(sentences, corpus, base, embedder)
    memory = field_memory(sentences, corpus, student, agreement, photos, base)
    object_words = find_object_words(corpus, student, manifest, not_objects, base, embedder)
    table = LabelTable((Label("", forms) for forms in object_words.values()), corpus.tokenizer)

    queries = None if photos is None else memory.queries(memory.project(photos))
    count = max(consensus.queries_a_sentence * len(sentences), _LEAST_QUERIES)
    examples = make_examples(memory, agreement, queries, min(count, consensus.queries), recipe)
    targets = Targets(rows, examples.targets.numpy(), words, table, consensus.vocabulary)
    vocabulary = targets.vocabulary
    # In a field, even a word that most sentences have can be wrong: "men", "black".
    unjudged = tuple(sorted(FUNCTION_WORDS if corpus.is_english else common_words(tokens, table)))
    uses = word_uses(targets.rows, vocabulary)
    evidence = fit_evidence(examples, uses, vocabulary, unjudged)

    directions = torch.from_numpy(uses.T @ memory.vectors().numpy())
    decoder = warm_start(
        base, vocabulary, directions, memory, examples.conditions, corpus.is_english
    )
    train_decoder(decoder, examples, targets, recipe, world)
    trust: dict[str, Any] = trust_settings(recipe) | recipe.confidence
    section = Field(
        tokenizer=corpus.tokenizer.name,
        vocabulary=vocabulary.words,
        max_words=min(max(manifest.decoder.max_words, *map(len, tokens)), MAX_WORDS),
        object_words=_writable(object_words, vocabulary, corpus.tokenizer),
        repeatable=_repeatable(tokens, vocabulary, recipe.field.repeated_share),
        verification=Verification(kinds=(), function_words=unjudged, **trust),
        spelling=learn_spelling(sentences, corpus.tokenizer, vocabulary.words),
        # The first model writes English, which is of no use among captions in another language.
        least_familiarity=recipe.field.least_familiarity * corpus.is_english,
    )
    recipe = with_allowances(recipe, memory, photos, corpus.is_english)
    heads = FieldHeads(memory, evidence, topics(memory, base, embedder), recipe)
    return LearntField(section, heads, decoder)


def _repeatable(
    sentences: Sequence[Tokens], vocabulary: Vocabulary, share: float
) -> tuple[str, ...]:
    counts = [Counter(sentence) for sentence in sentences]
    used = Counter(word for x in counts for word in x)
    repeated = Counter(word for x in counts for word in x if x[word] > 1)
    return tuple(x for x in vocabulary.words if repeated[x] > max(1, share * used[x]))


def _writable(
    object_words: Mapping[int, Sequence[str]], vocabulary: Vocabulary, tokenizer: Tokenizer
) -> dict[int, tuple[str, ...]]:
    words = set(vocabulary.words)
    kept = {
        label: tuple(x for x in phrases if words.issuperset(tokenizer.split(x)))
        for label, phrases in object_words.items()
    }
    return {label: phrases for label, phrases in kept.items() if phrases}
