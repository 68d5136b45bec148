"""From a text to its field: the words, the planner's tables, and the writer."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.adapted import Wording
from gatecap.bundle.manifest import DecoderInfo, Manifest, Preprocessing
from gatecap.decoding.field import OUTPUTS
from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap.text.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary
from gatecap_trainer.captioner.field import tables as parts
from gatecap_trainer.captioner.field.model import FieldModel
from gatecap_trainer.captioner.field.planner import SLOTS, FieldPlanner
from gatecap_trainer.captioner.field.unseen import public_words, seen_words
from gatecap_trainer.captioner.field.words import (
    as_terms,
    joining_words,
    repeatable_words,
    shared_words,
)
from gatecap_trainer.captioner.field.writer import FieldWriter
from gatecap_trainer.captioner.lexicon import BASIC_COLOURS
from gatecap_trainer.captioner.memory import project
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.settings import Field, PlanningRecipe
from gatecap_trainer.captioner.student import Student
from gatecap_trainer.captioner.tables import Tables, as_bytes
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.spelling import learn_spelling
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.loop.fit import Stage, StepContext, fit
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.recipes.schema import Fitting
from gatecap_trainer.tensor_files import Tensors
from gatecap_trainer.tokens import Tokens

_NEUTRAL_NAMES = 32
_COLOURS = (*BASIC_COLOURS, "grey")
# The mean of a field's photos is guessed from the text's and everyday photos'.
_TEXT_MEAN_SHARE, _PHOTO_MEAN_SHARE = 0.2, 0.45
# A word of another language is a thing if it is this near to a built-in name.
_TRANSLATED_ABOVE = 0.5
# Added to the logit of familiarity: for another language, which the encoder puts further from
# photos, and for each nat by which a text is short of so many sentences.
_OTHER_LANGUAGE, _SHORT_TEXT, _FULL_TEXT = 3.5, 0.7, 1000
# All but this share of the field's own photos get at least this logit.
_STRAY_SHARE, _OWN_LOGIT = 0.1, 1.0
# Fewer photos show only a part of the field, so that logit gains up to this much.
_ENOUGH_PHOTOS, _FEW_PHOTOS = 100, 2.0
# One example is worth this many sentences, up to this share of the plan.
_EXAMPLE_WORTH, _MOST_TRUST = 7, 0.8
_LENGTH_SPREAD = 6.0
_BATCHES_SORTED = 4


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
    """All of a field but its writer."""

    manifest: Manifest
    tables: Tensors
    rows: list[list[int]]  # the tokens of each sentence that is used
    repeats: Tensor  # how often each was given


def build_field(
    corpus: Corpus,
    recipe: PlanningRecipe,
    folder: Path,
    processes: Processes,
    given: Given,
    start: Start,
) -> FieldModel:
    with processes.leader_first():
        manifest, tables, rows, repeats = study(corpus, recipe, given, start)
    torch.manual_seed(recipe.seed)
    writer = FieldWriter.of(manifest, recipe.field)
    writer.start_at(rows)
    steps, fitting = field_fitting(sum(corpus.weights), recipe)
    chances, lengths = (repeats.double() / repeats.sum()).numpy(), np.array(list(map(len, rows)))

    def losses(step: StepContext) -> dict[str, Tensor]:
        # Sentences of like length share a batch, so that little of the work is on padding.
        turn, part = divmod(step.step, _BATCHES_SORTED)
        random = np.random.default_rng([*step.seed, step.epoch, turn])
        drawn = random.choice(len(rows), _BATCHES_SORTED * fitting.batch_size, p=chances)
        batches = random.permutation(drawn[lengths[drawn].argsort()].reshape(_BATCHES_SORTED, -1))
        return {"words": writer.loss([rows[x] for x in step.share(batches[part])])}

    fit(Stage("writer", writer, losses, steps, fitting), folder, recipe.seed, processes)
    writer.cpu().requires_grad_(False)
    return FieldModel(recipe=recipe, manifest=manifest, decoder=writer, tables=tables)


def field_teachers(corpus: Corpus, settings: Field) -> list[str]:
    """What the text tower embeds of the sentences. They are shuffled already."""
    count = max(round(settings.teacher_share * len(corpus.sentences)), settings.least_teachers)
    chosen = corpus.sentences[: min(count, settings.most_teachers)]
    return [corpus.tokenizer.join(x.tokens) for x in chosen]


def field_fitting(sentences: int, recipe: PlanningRecipe) -> tuple[int, Fitting]:
    """The steps in an epoch of the writer, and how it is fitted."""
    own, fitting = recipe.field, recipe.fitting
    steps = min(max(round(own.steps_a_sentence * sentences), own.least_steps), own.most_steps)
    changes = {
        "batch_size": math.ceil(own.batch_factor * fitting.batch_size),
        "learning_rate": own.rate_factor * fitting.learning_rate,
    }
    return max(steps, fitting.least_steps), fitting.model_copy(update=changes)


def embed(tower: TextEncoder, texts: Sequence[str], description: str) -> Tensor:
    return F.normalize(torch.from_numpy(tower.embed(texts, description)))


def prompt_mean(tower: TextEncoder) -> Tensor:
    """About where the built-in names are centred."""
    names = builtin_names()
    spread = names[:: len(names) // _NEUTRAL_NAMES][:_NEUTRAL_NAMES]
    return embed(tower, [name.prompt for name in spread], "Embedding names").mean(dim=0)


def study(corpus: Corpus, recipe: PlanningRecipe, given: Given, start: Start) -> Studied:
    settings, (preprocessing, space, tower) = recipe.field, start
    taught = embed(tower, field_teachers(corpus, settings), "Embedding sentences")
    plain = [x.plain for x in corpus.sentences]
    student = Student.fit(plain[: len(taught)], taught.numpy(), recipe.student)
    seen = seen_words(corpus, given.names)
    first = range(min(len(plain), settings.most_sentences))
    places = [x for x in sorted({*first, *given.examples.values()}) if seen[x]]
    sentences = [seen[x] for x in places]
    embeddings = torch.from_numpy(student.embed([" ".join(x) for x in sentences]))
    embeddings += student.tensors["mean"]
    axes, vectors = project(embeddings, settings.dimensions, settings.whitening_power)

    listed = {word for x in given.names for word in corpus.tokenizer.split(x.name)}
    words = shared_words(sentences, public_words() | listed)[: settings.most_words]
    joiners = joining_words(sentences, vectors, corpus.is_english) & {*words} - listed
    if len(joiners) == len(words):
        raise SetupError("the sentences share no word for anything that a photo can show.")
    vocabulary = Vocabulary(sorted(words, key=lambda word: word not in joiners))
    first_planned = len(SPECIAL_TOKENS) + len(joiners)
    rows = list(map(vocabulary.encode, sentences))
    ngrams, used = parts.ngram_uses(rows, len(vocabulary))
    repeats = torch.tensor([corpus.weights[x] for x in places]).float()
    lengths = torch.tensor([len(row) - row.count(UNKNOWN) for row in rows]).float()
    directions = F.normalize(torch.from_numpy(student.embed(vocabulary.tokens)))
    directions[:first_planned] = 0
    everyday = space.get("photo_mean", torch.zeros(len(axes)))
    shortfall = max(math.log(_FULL_TEXT / len(rows)), 0.0)
    allowance = _SHORT_TEXT * shortfall + _OTHER_LANGUAGE * (not corpus.is_english)
    tables = {
        "axes": axes.contiguous(),
        "photo_mean": everyday,
        "field_mean": _TEXT_MEAN_SHARE * embeddings.mean(dim=0) + _PHOTO_MEAN_SHARE * everyday,
        "allowance": torch.tensor(allowance),
        "first_planned": torch.tensor(first_planned),
        "ngrams": ngrams.int(),
        **as_bytes("directions", directions),
        **parts.topic_tables(vectors, settings.sentences_a_topic, used, repeats, lengths),
        **parts.theme_tables(embeddings, vectors, prompt_mean(tower)),
    }
    if len(colours := [x for x in _COLOURS if x in words]) > 1:
        prompts = embed(tower, [f"{x} color" for x in colours], "Embedding colours")
        tables["colours"] = F.normalize(prompts - prompts.mean(dim=0))
        tables["colour_tokens"] = torch.tensor(vocabulary.encode(colours))
    if given.photos is not None and len(given.photos) >= settings.least_photos:
        photos = F.normalize(given.photos)
        mean = (photos.mean(dim=0) + tables["field_mean"]) / 2
        margin = _FEW_PHOTOS * max(1 - len(photos) / _ENOUGH_PHOTOS, 0)
        own = F.normalize(photos - everyday).mean(dim=0)
        tables |= {"field_mean": mean, "own_photos": own, "allowance": torch.tensor(0.0)}
        stray = FieldPlanner(tables).in_field(photos).quantile(_STRAY_SHARE)
        tables["allowance"] = _OWN_LOGIT + margin - stray
        row_of = {place: at for at, place in enumerate(places)}
        if pairs := {x: row_of[place] for x, place in given.examples.items() if place in row_of}:
            centred = F.normalize(photos[list(pairs)] - tables["field_mean"])
            worth = _EXAMPLE_WORTH * len(pairs)
            tables |= parts.example_tables(centred, used[list(pairs.values())])
            tables["axes"] = parts.corrected_axes(axes, centred, vectors[list(pairs.values())])
            tables["trust_in_examples"] = (worth / (worth + repeats.sum())).clamp(max=_MOST_TRUST)

    labels = list(given.labels)
    if "directions" in space and not corpus.is_english and len(labels) == len(given.names):
        labels += _translated_names(corpus, sentences, joiners, student, space)
    manifest = Manifest(
        name=recipe.name,
        preprocessing=preprocessing,
        decoder=DecoderInfo(
            settings.state,
            max_words=corpus.tokens_for(recipe.decoding.max_words),
            unique=recipe.decoding.unique,
            beam_width=max(recipe.decoding.beam_width, settings.least_beam_width),
        ),
        extra_outputs=OUTPUTS,
        tokenizer=corpus.tokenizer.name,
        vocabulary=vocabulary.words,
        labels=_writable(labels, vocabulary, corpus, given.not_objects),
        detection_threshold=recipe.detector.threshold,
        familiarity_threshold=settings.least_familiarity,
        spelling=learn_spelling(corpus.sentences, corpus.tokenizer, words),
        wording=Wording(
            joiners=len(joiners),
            slots=min(SLOTS, len(words) - len(joiners)),
            repeatable=tuple(sorted(repeatable_words(sentences) & {*words} - joiners)),
            length_spread=math.hypot(_LENGTH_SPREAD, lengths.std()),
            warn_below=settings.warn_below,
        ),
    )
    return Studied(manifest, tables, rows, repeats)


def _translated_names(
    corpus: Corpus, sentences: Sequence[Tokens], joiners: set[str], student: Student, space: Tensors
) -> list[Label]:
    """The words that mean about what a built-in name does."""
    terms = sorted({x for row in as_terms(sentences) for x in row if x[0] not in joiners})
    meanings = F.normalize(torch.from_numpy(student.embed([" ".join(x) for x in terms])))
    nearness = [Tables(space).dot("directions", x).amax(dim=1) for x in meanings.split(1024)]
    cosines = zip(terms, torch.cat(nearness).tolist(), strict=True)
    return [Label(corpus.tokenizer.join(x)) for x, cosine in cosines if cosine >= _TRANSLATED_ABOVE]


def _writable(
    labels: Sequence[Label], vocabulary: Vocabulary, corpus: Corpus, removed: Collection[str]
) -> tuple[Label, ...]:
    forms = LabelTable(labels, corpus.tokenizer).phrases
    return tuple(
        label
        for label, own in zip(labels, forms, strict=True)
        if label.name not in removed and any(UNKNOWN not in vocabulary.encode(x) for x in own)
    )
