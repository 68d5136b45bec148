"""The builder: from sentences to a model that plans a caption and then writes it."""

import logging
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gatecap.bundle.folder import SPACE, Bundle
from gatecap.bundle.lexicon import Level
from gatecap.bundle.manifest import DecoderInfo, Manifest
from gatecap.decoding.findings import OUTPUTS
from gatecap.errors import SetupError
from gatecap_trainer.captioner.calibration import Labelled, calibrate, photo_statistics
from gatecap_trainer.captioner.concepts import BREAK, Concepts, Parse, phrases_of
from gatecap_trainer.captioner.directions import build_directions
from gatecap_trainer.captioner.evidence import Evidence
from gatecap_trainer.captioner.examples import Examples
from gatecap_trainer.captioner.field.building import Given, Start, build_field
from gatecap_trainer.captioner.labelled import read_labelled
from gatecap_trainer.captioner.lexicons import SLOTS, english_lexicon
from gatecap_trainer.captioner.linking import fit_links
from gatecap_trainer.captioner.memory import build_memory, uses_of
from gatecap_trainer.captioner.model import PlanningModel
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.parsing import EnglishParser, english_concepts
from gatecap_trainer.captioner.photos import encode
from gatecap_trainer.captioner.planner import JUDGES
from gatecap_trainer.captioner.priors import build_priors, build_usual_links
from gatecap_trainer.captioner.settings import PlanningRecipe
from gatecap_trainer.captioner.student import Student, choose_teachers
from gatecap_trainer.captioner.tables import Tables
from gatecap_trainer.captioner.traits import build_traits, writer_inputs
from gatecap_trainer.captioner.world import draw_sentences
from gatecap_trainer.captioner.writer import Meanings, Writer
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.loop.fit import Stage, StepContext, fit
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.progress import track
from gatecap_trainer.recipes.schema import SIGLIP
from gatecap_trainer.runs.trained import TrainedModel
from gatecap_trainer.tensor_files import Tensors, read_tensors, write_tensors
from gatecap_trainer.tokens import Sentence
from gatecap_trainer.vector_cache import key_of

log = logging.getLogger(__name__)

JUDGES_FILE = "judges.safetensors"
_BUILT_IN_JUDGES = Path(__file__).with_name(JUDGES_FILE)
_FAMILIAR = 0.5
# The built-in words cover a text if this share of its sentences can be read whole with them.
_LARGE_TEXT, _SAMPLED, _COVERED = 50_000, 1000, 0.25


def build(
    corpus: Corpus,
    recipe: PlanningRecipe,
    folder: Path,
    processes: Processes,
    given: Given | None = None,
    start_from: Start | None = None,
) -> TrainedModel:
    """`folder` holds checkpoints, from which a second call goes on."""
    given = given or Given()
    if has_builtin_words(corpus, recipe, bool(given.names)):
        return _of_builtin_words(corpus, recipe, folder, processes)
    return build_field(
        corpus, recipe, folder, processes, given, start_from or _start(recipe, processes)
    )


def has_builtin_words(corpus: Corpus, recipe: PlanningRecipe, has_names: bool) -> bool:
    if recipe.vocabulary.words != "auto":
        return recipe.vocabulary.words == "builtin"
    is_large = len(corpus.sentences) >= _LARGE_TEXT
    if has_names or not (is_large and corpus.is_english and recipe.encoder.name == SIGLIP):
        return False
    parser = EnglishParser(english_concepts(builtin_names()))
    parses = [parser(x.text) for x in corpus.sentences[:_SAMPLED]]
    is_whole = (BREAK not in x and len(phrases_of(x)) > 1 and "a" in x for x in parses)
    return sum(is_whole) >= _COVERED * len(parses)


def _start(recipe: PlanningRecipe, processes: Processes) -> Start:
    """From nothing, but for where everyday photos lie, if the default model has that encoder."""
    space = {}
    if recipe.encoder.name == SIGLIP:
        stored = read_tensors(Bundle.open().verified(SPACE))[0]["space"]
        space = {"photo_mean": stored["photo_mean"]}
    preprocessing = load_image_encoder(recipe.encoder).preprocessing
    return Start(preprocessing, space, TextEncoder(recipe.encoder, processes.device))


def _of_builtin_words(
    corpus: Corpus, recipe: PlanningRecipe, folder: Path, processes: Processes
) -> PlanningModel:
    concepts = english_concepts(builtin_names())
    parser = EnglishParser(concepts)
    drawn = list(map(Sentence.of, draw_sentences(concepts.names, recipe.vocabulary.world)))
    sentences = [*corpus.sentences, *drawn]
    parses = [parser(x.text) for x in track(sentences, "Reading the sentences")]
    preprocessing = load_image_encoder(recipe.encoder).preprocessing

    @cache
    def photos() -> Labelled:
        labelled = read_labelled(recipe.calibration, concepts, parser, preprocessing)
        pictures, verdicts = zip(*labelled, strict=True)
        return Labelled(*encode(pictures, recipe.encoder), verdicts)

    with processes.leader_first():
        if not (path := folder / "tables.safetensors").exists():
            tables = _tables(concepts, corpus.sentences, drawn, parses, recipe, processes)
            write_tensors(path, {"tables": tables})
        tables = read_tensors(path)[0]["tables"] | build_usual_links(concepts, parses)
        judges, links = _judges(tables, photos, recipe, folder)
    # The table of the world is small beside the text, and has all that the text lacks.
    examples = Examples(parses + parses[len(corpus.sentences) :], concepts, SLOTS, recipe.writing)
    writer = _writer(examples, concepts, tables, recipe, folder, processes)

    levels = {name: Level(**values) for name, values in recipe.detail.model_dump().items()}
    manifest = Manifest(
        name=recipe.name,
        preprocessing=preprocessing,
        decoder=DecoderInfo(writer.state_size, **recipe.decoding.model_dump()),
        extra_outputs=OUTPUTS,
        vocabulary=tuple(concepts.joiners),
        labels=tuple(name.label for name in concepts.names),
        detection_threshold=recipe.detector.threshold,
        familiarity_threshold=_FAMILIAR,
        lexicon=english_lexicon(concepts, levels, links),
    )
    parts = {"tables": tables | judges["photos"], **{x: judges[x] for x in JUDGES}}
    model = PlanningModel(recipe=recipe, manifest=manifest, decoder=writer, parts=parts)
    if links or not processes.leads:
        return model
    log.info("Calibrating the links.")
    if not (links := fit_links(model, photos())):
        log.warning("Too few links are labelled, so their judge keeps its built-in weights.")
        links = read_tensors(_BUILT_IN_JUDGES)[1]["links"]
    write_tensors(folder / JUDGES_FILE, judges, {"links": links})
    lexicon = english_lexicon(concepts, levels, links)
    return replace(model, manifest=replace(manifest, lexicon=lexicon))


def teachers_of(sentences: Sequence[Sentence], count: int) -> list[str]:
    """The sentences that the text tower embeds. They are shuffled already."""
    return [x.plain for x in sentences[:count]]


def _tables(
    concepts: Concepts,
    given: Sequence[Sentence],
    drawn: Sequence[Sentence],
    parses: Sequence[Parse],
    recipe: PlanningRecipe,
    processes: Processes,
) -> Tensors:
    """All that the planner knows of each concept."""
    tower, embedded = TextEncoder(recipe.encoder, processes.device), dict[str, Tensor]()

    def embed(texts: Sequence[str]) -> Tensor:
        vectors = F.normalize(torch.from_numpy(tower.embed(texts, "Embedding text")))
        embedded.update(zip(texts, vectors, strict=True))
        return vectors

    shuffled = sorted(set(drawn), key=lambda x: key_of(x.plain.encode()))
    of_world = choose_teachers(shuffled, recipe.topics.world_teachers)
    embed(teachers_of(given, recipe.topics.teachers) + [x.plain for x in of_world])
    directions = build_directions(concepts, parses, embed)
    log.info("Grouping the sentences into topics.")
    texts = [Sentence.of(text).plain for text in embedded]
    student = Student.fit(texts, torch.stack([*embedded.values()]).numpy(), recipe.student)
    embeddings = torch.from_numpy(student.embed([x.plain for x in (*given, *drawn)]))
    used, looks = uses_of(parses, concepts)
    is_drawn = np.arange(len(parses)) >= len(given)
    return (
        build_traits(concepts)
        | directions
        | build_memory(embeddings, used, looks, recipe.topics)
        | build_priors(concepts, used, looks, is_drawn, recipe.vocabulary.world_share)
    )


def _judges(
    tables: Tensors, photos: Callable[[], Labelled], recipe: PlanningRecipe, folder: Path
) -> tuple[dict[str, Tensors], dict[str, float]]:
    """Each judge's weights by its name, with where photos lie; and the links', once fitted."""
    settings, path = recipe.calibration, folder / JUDGES_FILE
    if not settings.folder:
        if recipe.encoder.name != SIGLIP:
            raise SetupError(
                f"the planner's weights were fitted for {SIGLIP}. For another encoder, set "
                "calibration.folder."
            )
        path = _BUILT_IN_JUDGES
    elif not path.exists():
        statistics = photo_statistics(tables, recipe.topics, labelled := photos())
        log.info("Calibrating the planner on %d pictures.", len(labelled.verdicts))
        evidence = Evidence(tables | statistics, recipe.topics)
        judges = calibrate(evidence, labelled, settings.rounds, settings.steps)
        write_tensors(path, {x: judges[x].state_dict() for x in judges} | {"photos": statistics})
    weights, note = read_tensors(path)
    return weights, note["links"] if note else {}


def _writer(
    examples: Examples,
    concepts: Concepts,
    tables: Tensors,
    recipe: PlanningRecipe,
    folder: Path,
    processes: Processes,
) -> Writer:
    directions = Tables(tables).vectors("directions", torch.arange(len(concepts)))
    torch.manual_seed(recipe.seed)
    meanings = Meanings(*writer_inputs(concepts, directions), recipe.writing.width)
    writer = Writer(meanings, len(concepts.joiners), SLOTS, recipe.writing)
    count, fitting = len(examples.sentences), recipe.fitting
    steps = max(math.ceil(count / fitting.batch_size), fitting.least_steps)

    def losses(step: StepContext) -> dict[str, Tensor]:
        rng = random.Random(int(step.random().integers(2**62)))
        rows = step.share(np.array(rng.choices(range(count), k=fitting.batch_size)))
        return {"words": writer.loss(examples.batches(rows, rng))}

    fit(Stage("writer", writer, losses, steps, fitting), folder, recipe.seed, processes)
    return writer.cpu().with_table(len(concepts))
