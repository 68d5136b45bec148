"""The object words of a text in any language, each tied to a label that the detector can see."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.manifest import Manifest
from gatecap.text.labels import Label, LabelTable, Phrase
from gatecap.text.pieces import cut
from gatecap.text.tokenizer import is_character
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.embedding import Embedder
from gatecap_trainer.captioner.names import regular_plural
from gatecap_trainer.captioner.student import Student
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.methods.naming.english import is_joiner
from gatecap_trainer.tokens import Sentence

Labelled = dict[Phrase, int]


def find_object_words(
    corpus: Corpus,
    student: Student,
    manifest: Manifest,
    removed: Collection[Phrase],
    base: Base,
    embedder: Embedder,
) -> dict[int, tuple[str, ...]]:
    """By label. The user's own names always count."""
    labels = _listed(corpus, student, manifest, base)
    known = LabelTable((Label(" ".join(phrase)) for phrase in labels), corpus.tokenizer)
    nouns = find_own_objects(corpus, known)
    if corpus.is_english:
        topic = F.normalize(student.tensors["mean"] - embedder.prompt_mean, dim=0)
        others = _nearest_free(nouns, topic, set(labels.values()), student, base)
    else:
        others = _translated({(noun.name,) for noun in nouns}, corpus, student, base)
    found: defaultdict[int, list[str]] = defaultdict(list)
    for phrase, label in (others | labels).items():
        if phrase not in removed:
            found[label].append(corpus.tokenizer.join(phrase))
    return {label: tuple(texts) for label, texts in found.items()}


def _listed(corpus: Corpus, student: Student, manifest: Manifest, base: Base) -> Labelled:
    """The user's names, and in English the built-in ones that the text uses in their sense."""
    table, own = LabelTable(manifest.labels, corpus.tokenizer), set(manifest.own_names)
    uses: Counter[Phrase] = Counter()
    heads: Counter[Phrase] = Counter()
    labels: Labelled = {}
    for sentence in corpus.sentences:
        for label, start, end in table.mentions(sentence.tokens):
            if corpus.is_english or label in own:
                labels[phrase := sentence.tokens[start:end]] = label
                uses[phrase] += 1
                heads[phrase] += _ends_phrase(sentence, end)
    settings, phrases = base.recipe.object_words, [phrase for phrase, _ in uses.most_common()]
    return {
        phrase: label
        for phrase, meaning in zip(phrases, _meanings(phrases, student), strict=True)
        if (label := labels[phrase]) in own
        # In a shop "Puma" always has a noun after it, and a bird's "crown" is no king's.
        or (
            heads[phrase] >= settings.least_head_share * uses[phrase]
            and base.directions[label] @ meaning >= settings.same_sense_above
        )
    }


def _ends_phrase(sentence: Sentence, end: int) -> bool:
    if end == len(sentence.tokens) or is_joiner(sentence.tokens[end]):
        return True
    return bool(cut(sentence.text, sentence.tokens)[0][end].gap.strip())


def _nearest_free(
    nouns: Sequence[Label], topic: Tensor, taken: set[int], student: Student, base: Base
) -> Labelled:
    """A label each, so that a caption may name each once. The text's `topic` tells their sense."""
    labels: Labelled = {}
    for noun, meaning in zip(nouns, _meanings([(x.name,) for x in nouns], student), strict=True):
        ranked = (base.directions @ (meaning + topic)).argsort(descending=True).tolist()
        taken.add(label := next(x for x in ranked if x not in taken))
        labels |= {(form,): label for form in (noun.name, regular_plural(noun.name))}
    return labels


def _translated(nouns: set[Phrase], corpus: Corpus, student: Student, base: Base) -> Labelled:
    """The words whose nearest among the first model's is a label: of `nouns`, if any."""
    settings, uses = base.recipe.object_words, defaultdict[Phrase, set[int]](set)
    for at, sentence in enumerate(corpus.sentences):
        for phrase in _candidates(sentence.tokens):
            uses[phrase].add(at)
    phrases = sorted(x for x in nouns or uses if len(uses[x]) >= settings.least_uses)
    meanings = _meanings(phrases, student)
    english, table = Vocabulary(base.manifest.vocabulary), LabelTable(base.manifest.labels)
    labelled = []
    for phrase, meaning in zip(phrases, meanings, strict=True):
        label = table.find([english.tokens[(base.word_directions @ meaning).argmax()]])
        if label is not None and label < len(base.directions):
            labelled.append((float(base.directions[label] @ meaning), phrase, label))

    kept: defaultdict[int, list[Phrase]] = defaultdict(list)
    for cosine, phrase, label in sorted(labelled, reverse=True):
        # "Plays" is near to "guitar" too, but two words for one thing seldom share a sentence.
        shared = (len(uses[phrase] & uses[x]) / len(uses[x]) for x in kept[label])
        if cosine >= settings.translated_above and max(shared, default=0) < settings.most_shared:
            kept[label].append(phrase)
    labels = {phrase: label for label, own in kept.items() for phrase in own}
    return {x: labels[x] for x in sorted(labels, key=lambda phrase: -len(uses[phrase]))}


def _candidates(words: Sequence[str]) -> Iterator[Phrase]:
    """Each word, and in a script without spaces each two characters."""
    yield from ((word,) for word in words if not any(map(str.isdigit, word)))
    yield from (pair for pair in pairwise(words) if all(map(is_character, pair)))


def _meanings(phrases: Sequence[Phrase], student: Student) -> Sequence[Tensor]:
    if not phrases:
        return []
    return F.normalize(torch.from_numpy(student.embed([" ".join(x) for x in phrases]))).unbind()
