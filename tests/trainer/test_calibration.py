"""Fitting the judges and the writer, where photos are made up of their concepts' vectors."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from gatecap.bundle.lexicon import Level
from gatecap.bundle.manifest import DecoderInfo, Manifest, Preprocessing
from gatecap.decoding.findings import OUTPUTS
from gatecap.decoding.phrases import COUNTS
from gatecap.pipeline import Pipeline
from gatecap_trainer.captioner.calibration import Labelled, calibrate, photo_statistics
from gatecap_trainer.captioner.directions import build_directions
from gatecap_trainer.captioner.evidence import Evidence
from gatecap_trainer.captioner.examples import Examples
from gatecap_trainer.captioner.labelled import read_labelled
from gatecap_trainer.captioner.lexicons import SLOTS, english_lexicon
from gatecap_trainer.captioner.linking import fit_links, perceive
from gatecap_trainer.captioner.memory import build_memory, uses_of
from gatecap_trainer.captioner.model import PlanningModel
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.parsing import EnglishParser, english_concepts
from gatecap_trainer.captioner.pixels import PixelReader
from gatecap_trainer.captioner.planner import Planner, PlannerGraph
from gatecap_trainer.captioner.priors import build_priors, build_usual_links
from gatecap_trainer.captioner.settings import Calibration, Detail, PlanningRecipe, Topics, Writing
from gatecap_trainer.captioner.traits import build_traits, writer_inputs
from gatecap_trainer.captioner.verdicts import FALSE, SUBJECT, TELLING, Verdicts, graded
from gatecap_trainer.captioner.writer import Meanings, Writer
from gatecap_trainer.models.stepper import TorchStepper

SUBJECTS, PLACES = ["dog", "cat", "horse", "car", "boat"], ["beach", "street", "field", "park"]
COLOURS = ["black", "red", "green"]
NAMES = (x for x in builtin_names() if x.label.name in {*SUBJECTS, *PLACES, "logo", "photo"})
CONCEPTS = english_concepts([replace(x, kind="") for x in NAMES])
PARSE, TOPICS = EnglishParser(CONCEPTS), Topics(dimensions=16, neighbours=8)


def embed(texts):
    def vector(word):
        return torch.randn(64, generator=torch.Generator().manual_seed(int.from_bytes(word[:6])))

    return F.normalize(torch.stack([sum(map(vector, x.encode().split())) for x in texts]))


def scenes(count, seed):
    rng = random.Random(seed)
    return [tuple(map(rng.choice, (COLOURS, SUBJECTS, PLACES))) for _ in range(count)]


def photos(shown, tones=(0.5, 0.9, 0.2, 0.0)):
    noise = torch.randn(len(shown), 5, 64, generator=torch.Generator().manual_seed(1))
    encoded = embed([" ".join(x) for x in shown])[:, None] + 0.04 * noise
    return encoded, torch.full((len(shown), 4, 11), 1 / 11), torch.tensor([tones] * len(shown))


TEXTS = [f"a {colour} {thing} on a {place}" for colour, thing, place in scenes(300, 0)]


@pytest.fixture(scope="module")
def planner():
    parses = list(map(PARSE, TEXTS))
    used, looks = uses_of(parses, CONCEPTS)
    tables = build_traits(CONCEPTS) | build_directions(CONCEPTS, parses, embed)
    tables |= build_memory(embed(TEXTS), used, looks, TOPICS)
    tables |= build_priors(CONCEPTS, used, looks, np.arange(300) >= 290, 0.4)
    tables |= build_usual_links(CONCEPTS, parses)
    shown = scenes(96, 1)
    verdicts = [
        graded(
            CONCEPTS,
            [(x, FALSE) for x in [*SUBJECTS, *PLACES, *(f"{thing}={c}" for c in COLOURS)]]
            + [(f"{place}=plural", FALSE)]
            + [(thing, SUBJECT), (place, TELLING), (f"{thing}={colour}", TELLING)],
        )
        for colour, thing, place in shown
    ]
    labelled = Labelled(*photos(shown), verdicts)
    evidence = Evidence(tables | photo_statistics(tables, TOPICS, labelled), TOPICS)
    return Planner(evidence, calibrate(evidence, labelled, rounds=2, steps=150))


def facts(choices, row):
    """The concepts that are probably true, the subject first, and the subject's looks."""
    concepts = choices.concepts[row][choices.scores[row] > 0.5].tolist()
    looks = choices.looks[row, 0][choices.look_scores[row, 0] > 0.5].tolist()
    return [CONCEPTS.texts[x] for x in concepts], [CONCEPTS.looks[x].text for x in looks]


def test_fitted_judges_find_just_what_is_in_new_photos(planner):
    shown = scenes(40, 2)
    choices = planner(planner.evidence.look_at(*photos(shown)))
    right = [facts(choices, at) == ([x[1], x[2]], [x[0]]) for at, x in enumerate(shown)]
    assert np.mean(right) >= 0.85


def test_a_picture_with_no_hue_gets_none(planner):
    shown = [("red", "car", "street"), ("black", "car", "street")]
    choices = planner(planner.evidence.look_at(*photos(shown, (0.0, 0.9, 0.2, 0.0))))
    assert [facts(choices, row)[1] for row in (0, 1)] == [[], ["black"]]


def test_a_photo_does_not_depend_on_its_batch(planner):
    inputs, graph = photos(scenes(3, 3)), PlannerGraph(planner)
    together, alone = graph.plan(*inputs), graph.plan(*(x[1:2] for x in inputs))
    for many, one in zip(together, alone, strict=True):
        torch.testing.assert_close(many[1:2], one, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def model(planner):
    tables, settings = dict(planner.evidence.tables.named_buffers()), Writing(width=32, state=32)
    examples = Examples(list(map(PARSE, TEXTS)), CONCEPTS, SLOTS, settings)
    torch.manual_seed(0)
    meanings = Meanings(*writer_inputs(CONCEPTS, embed(CONCEPTS.texts)), settings.width)
    writer, rng = Writer(meanings, len(CONCEPTS.joiners), SLOTS, settings), random.Random(0)
    optimiser = torch.optim.Adam(writer.parameters(), 0.01)
    for _ in range(80):
        optimiser.zero_grad()
        writer.loss(examples.batches(rng.choices(range(len(TEXTS)), k=32), rng)).backward()
        optimiser.step()
    levels = dict.fromkeys(["short", "normal", "full"], Level(**Detail().model_dump()))
    manifest = Manifest(
        name="toy",
        preprocessing=Preprocessing(32),
        decoder=DecoderInfo(writer.state_size, 20),
        extra_outputs=OUTPUTS,
        detection_threshold=0.5,
        vocabulary=tuple(CONCEPTS.joiners),
        labels=tuple(x.label for x in CONCEPTS.names),
        lexicon=english_lexicon(CONCEPTS, levels, {"always": 5.0}),
    )
    return PlanningModel(
        recipe=PlanningRecipe.model_construct(topics=TOPICS),
        manifest=manifest,
        decoder=writer.with_table(len(CONCEPTS)),
        parts={"tables": tables} | {x: y.state_dict() for x, y in planner.judges.items()},
    )


def captions(model, shown, **lexicon):
    manifest = replace(model.manifest, lexicon=replace(model.manifest.lexicon, **lexicon))
    pipeline, seen = Pipeline(manifest), perceive(model, photos(shown))
    drafts = [pipeline.draft(x, pipeline.constrain()) for x in seen]
    return [x.text for x in pipeline.complete(drafts, TorchStepper(model.decoder))]


def test_a_writer_that_saw_only_text_describes_new_photos(model):
    shown = scenes(40, 2)
    wanted = [f"a {colour} {thing} on a {place}" for colour, thing, place in shown]
    assert np.mean(np.equal(captions(model, shown), wanted)) >= 0.8


def test_a_link_that_labels_call_wrong_is_no_longer_written(model):
    shown, vehicles = scenes(160, 4), ("car", "boat")
    verdicts = [
        Verdicts(CONCEPTS, links={f"{thing}|on a|{place}": thing not in vehicles})
        for _, thing, place in shown
    ]
    weights = fit_links(model, Labelled(*photos(shown), verdicts))
    new = scenes(40, 5)
    texts = captions(model, new, link_weights=weights)
    has_link = [
        (thing in vehicles, " on " in x) for (_, thing, _), x in zip(new, texts, strict=True)
    ]
    assert (True, True) not in has_link
    assert has_link.count((False, True)) > 4 * has_link.count((False, False))
    assert fit_links(model, Labelled(*photos(shown[:9]), verdicts[:9])) == {}


def test_pixels_give_each_cell_its_colours():
    pixels = torch.zeros(1, 16, 16, 3, dtype=torch.uint8)
    pixels[:, :, 8:, 0] = 210
    colours, tones = PixelReader()(pixels, 2)
    assert colours[0].argmax(dim=1).tolist() == [0, 4, 0, 4]  # black, red
    assert tones[0, 0].item() == pytest.approx(210 / 255)


def test_labelled_photos_come_with_their_subjects_references_and_decoys(tmp_path):
    rows = [
        {"photo": "pets/a.png", "subject": ["dog"], "false": ["cat", "dog=plural", "unicorn"]},
        {"photo": "pets/b.png", "linked": ["cat|on a|car"], "mislinked": ["cat|in a|car"]},
        {"photo": "trips/c.png"},
    ]
    for row in rows:
        (tmp_path / row["photo"]).parent.mkdir(exist_ok=True)
        Image.new("RGB", (40, 30), "teal").save(tmp_path / row["photo"])
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "pets.tsv").write_text("file\tname\na.png\tdog\nb.png\tstray cat\n")
    (tmp_path / "trips/captions.json").write_text('{"c.png": ["a boat on a beach"]}')
    files = {"references": ("trips/captions.json",), "subjects": ("pets.tsv",)}
    settings = Calibration(folder=str(tmp_path), stamped=0, pages=4, **files)
    pictures, known = zip(*read_labelled(settings, CONCEPTS, PARSE, Preprocessing(32)), strict=True)
    assert {x.shape for x in pictures} == {(32, 32, 3)}
    dog, cat, boat, logo = map(CONCEPTS.texts.index, ("dog", "cat", "boat", "logo"))
    one, two, stray, trip, *_, page = known
    assert (one.subjects, one.grades) == ({dog: 1}, {dog: SUBJECT, cat: FALSE})
    assert two.look_grades[dog, COUNTS[0]] == TELLING
    assert stray.subjects == {cat: 1}
    assert stray.links == {"cat|on a|car": True, "cat|in a|car": False}
    assert trip.may_hold(boat)
    assert (page.grades[logo], page.grades[dog]) == (SUBJECT, FALSE)
