"""From a text to its field's words, tables and lexicon."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.lexicon import Level, Lexicon
from gatecap.bundle.manifest import Preprocessing
from gatecap.decoding.plan import Class
from gatecap.errors import SetupError
from gatecap.options import MAX_WORDS, SHORT_WORDS
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.captioner.concepts import Concepts, Parse, phrases_of
from gatecap_trainer.captioner.field import tables as parts
from gatecap_trainer.captioner.field.examples import unfinished_concepts
from gatecap_trainer.captioner.field.planner import FieldPlanner
from gatecap_trainer.captioner.field.unseen import seen_words
from gatecap_trainer.captioner.field.words import Term, as_terms, joining_terms, read
from gatecap_trainer.captioner.memory import group, project, uses_of
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.settings import Field, PlanningRecipe
from gatecap_trainer.captioner.student import Student
from gatecap_trainer.captioner.tables import Tables, as_bytes
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.recipes.schema import Fitting
from gatecap_trainer.tensor_files import Tensors

_NEUTRAL_NAMES = 32
# With too few photos of the field, their mean is guessed from the text's and everyday photos'.
_TEXT_MEAN_SHARE, _PHOTO_MEAN_SHARE = 0.2, 0.45
# A word of another language is a thing if it is this near to a built-in name.
_TRANSLATED_ABOVE = 0.5
# Added to the logit of familiarity: for another language, which the encoder puts further from
# photos, and for each nat by which a text is short of so many sentences.
_OTHER_LANGUAGE, _SHORT_TEXT, _FULL_TEXT = 3.5, 1.1, 1000
# All but this share of the field's own photos get at least this logit.
_STRAY_SHARE, _OWN_LOGIT = 0.1, 0.0
_LEAST_TRUE = 0.25
# One example is worth this many sentences.
_EXAMPLE_WORTH = 15


@dataclass(frozen=True)
class Given:
    """What a user gives beside the text. Photos are the encoder's features."""

    labels: Sequence[Label] = ()  # the object words
    names: Sequence[Label] = ()  # those of them that the user listed
    not_objects: Collection[str] = ()
    photos: Tensor | None = None
    # For each photo that has a person's caption, its place in `photos` and its sentence's.
    examples: Mapping[int, int] = field(default_factory=dict)


class Start(NamedTuple):
    """What a field takes from the model that it is added to."""

    preprocessing: Preprocessing
    space: Tensors  # see `TrainedModel.space`. Any of it may be lacking.
    tower: TextEncoder


class Studied(NamedTuple):
    """All of a field but its writer. The lists have an entry for each sentence that is used."""

    concepts: Concepts
    parses: list[Parse]
    repeats: list[int]
    topics: list[int]
    tables: Tensors


def field_teachers(corpus: Corpus, settings: Field) -> list[str]:
    """What the text tower embeds of the sentences. They are shuffled already."""
    count = max(round(settings.teacher_share * len(corpus.sentences)), settings.least_teachers)
    chosen = corpus.sentences[: min(count, settings.most_teachers)]
    return [corpus.tokenizer.join(x.tokens) for x in chosen]


def field_fitting(sentences: int, recipe: PlanningRecipe) -> tuple[int, Fitting]:
    """The writer's steps, and how it is fitted."""
    own = recipe.field
    steps = min(max(round(own.steps_a_sentence * sentences), own.least_steps), own.most_steps)
    changes = {"epochs": 1, "batch_size": own.batch_size, "learning_rate": own.learning_rate}
    return steps, recipe.fitting.model_copy(update=changes)


def embed(tower: TextEncoder, texts: Sequence[str], description: str) -> Tensor:
    return F.normalize(torch.from_numpy(tower.embed(texts, description)))


def prompt_mean(tower: TextEncoder) -> Tensor:
    """About where the built-in names are centred."""
    names = builtin_names()
    spread = names[:: len(names) // _NEUTRAL_NAMES][:_NEUTRAL_NAMES]
    return embed(tower, [name.prompt for name in spread], "Embedding names").mean(dim=0)


def study(corpus: Corpus, recipe: PlanningRecipe, given: Given, start: Start) -> Studied:
    settings, tokenizer, (_, space, tower) = recipe.field, corpus.tokenizer, start
    taught = embed(tower, field_teachers(corpus, settings), "Embedding sentences")
    plain = [x.plain for x in corpus.sentences]
    student = Student.fit(plain[: len(taught)], taught.numpy(), recipe.student)
    rows = sorted({*range(min(len(plain), settings.most_sentences)), *given.examples.values()})
    embeddings = torch.from_numpy(student.embed([plain[x] for x in rows])) + student.tensors["mean"]
    axes, vectors = project(embeddings, settings.dimensions, settings.whitening_power)

    def meanings(terms: Sequence[Term]) -> Tensor:
        return F.normalize(torch.from_numpy(student.embed([" ".join(x) for x in terms])))

    labels, seen = LabelTable(given.labels, tokenizer), seen_words(corpus, given.names)
    sentences = as_terms([seen[x] for x in rows], labels)
    terms = sorted({x for row in sentences for x in row})
    things = {x: labels.labels[at] for x in terms if (at := labels.find(x)) is not None}
    joiners = joining_terms(sentences, vectors, corpus.is_english) - things.keys()
    if "directions" in space and not corpus.is_english and len(labels) == len(given.names):
        nearness = torch.cat(
            [Tables(space).dot("directions", x).amax(dim=1) for x in meanings(terms).split(1024)]
        )
        named = (
            x for x, cosine in zip(terms, nearness, strict=True) if cosine >= _TRANSLATED_ABOVE
        )
        things = {x: Label(tokenizer.join(x)) for x in named if x not in joiners} | things
    things = {x: label for x, label in things.items() if label.name not in given.not_objects}
    reading = read(sentences, joiners, things, tokenizer, settings.most_concepts)

    kept = [at for at, parse in enumerate(reading.parses) if phrases_of(parse)]
    if len(kept) < len(rows) / 2:
        raise SetupError("most of the sentences have no word for anything that a photo can show.")
    rows, parses = [rows[x] for x in kept], [reading.parses[x] for x in kept]
    repeats, embeddings, vectors = (
        [corpus.weights[x] for x in rows],
        embeddings[kept],
        vectors[kept],
    )
    used, topics = uses_of(parses, reading.concepts)[0], group(vectors, settings.sentences_a_topic)
    everyday = space.get("photo_mean", torch.zeros(len(axes)))
    is_no_thing = torch.arange(len(reading.terms)) >= len(reading.concepts.names)
    tables = {
        "axes": axes.contiguous(),
        "photo_mean": everyday,
        "field_mean": _TEXT_MEAN_SHARE * embeddings.mean(dim=0) + _PHOTO_MEAN_SHARE * everyday,
        "lengths": torch.ones(len(reading.terms)) / 3,
        # A word that one or two sentences have, and that names no thing, is seldom one to be seen.
        "rarity": torch.from_numpy(1 / used.sum(axis=0)).float() * is_no_thing,
        **as_bytes("directions", meanings(reading.terms)),
        **parts.topic_tables(vectors, topics, used, repeats),
        **parts.pair_tables(used),
        **parts.theme_tables(embeddings, vectors, prompt_mean(tower)),
    }
    shortfall = max(math.log(_FULL_TEXT / len(rows)), 0.0)
    allowance = _SHORT_TEXT * shortfall + _OTHER_LANGUAGE * (not corpus.is_english)
    tables["allowance"] = torch.tensor(allowance)
    if given.photos is not None and len(given.photos) >= settings.least_photos:
        photos = F.normalize(given.photos)
        tables |= {"field_mean": photos.mean(dim=0), "allowance": torch.tensor(0.0)}
        stray = FieldPlanner(tables).in_field(photos).quantile(_STRAY_SHARE)
        tables["allowance"] = F.relu(_OWN_LOGIT - stray)
        places = {row: at for at, row in enumerate(rows)}
        if pairs := {x: places[row] for x, row in given.examples.items() if row in places}:
            centred = F.normalize(photos[list(pairs)] - tables["field_mean"])
            worth = _EXAMPLE_WORTH * len(pairs)
            tables |= parts.example_tables(centred, used[list(pairs.values())])
            tables["trust_in_examples"] = torch.tensor(min(worth / (worth + sum(repeats)), 0.7))
    return Studied(reading.concepts, parses, repeats, topics.tolist(), tables)


def field_lexicon(studied: Studied, corpus: Corpus, settings: Field) -> Lexicon:
    names = studied.concepts.names
    longest = min(max(len(x.tokens) for x in corpus.sentences), MAX_WORDS)
    counts = [len(phrases_of(x)) for x in studied.parses]
    few, usual = (max(int(x), 1) for x in np.quantile(counts, [0.1, 0.5]))

    def level(mention: float, least: int, most: int) -> Level:
        required = settings.required * mention / settings.mention
        return Level(_LEAST_TRUE, mention, 1.0, 1.0, least, most, required)

    return Lexicon(
        slots=settings.slots,
        words=tuple(studied.concepts.words),
        levels={
            "short": level(2 * settings.mention, min(few, 3), min(SHORT_WORDS, longest)),
            "normal": level(settings.mention, few, longest),
            "full": level(settings.mention / 2, usual, longest),
        },
        kinds=(-1,) * len(names),
        plurals=("",) * len(names),
        uncounted=tuple(range(len(names))),
        classes={Class.UNFINISHED.value: tuple(sorted(unfinished_concepts(studied.parses)))},
        least_true=0.0,
        warn_below=settings.warn_below,
    )
