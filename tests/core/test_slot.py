"""Decoding with a name slot, a grammar and a verifier, and a decoder that follows a script."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import Options
from gatecap.backend import Perception, Step
from gatecap.bundle.manifest import DecoderInfo, Manifest, Preprocessing
from gatecap.bundle.sections import Grammar, Verification
from gatecap.older.recording import DOUBTFUL_WARNING, UNFAMILIAR_WARNING
from gatecap.pipeline import Pipeline
from gatecap.text.labels import Label
from gatecap.text.vocabulary import END, Vocabulary
from gatecap_trainer.explanation.words import explain_words

# Each with its plural and its kind.
NAMES = {
    "dog": ("dogs", None),
    "chow chow": ("chow chows", "dog"),
    "airedale terrier": ("airedale terriers", "dog"),
    "table": ("tables", None),
    "man": ("men", None),
    "tinfoil": ("", None),
    "scissors": ("scissors", None),
    "sheep": ("sheep", None),
}
PLACES = {name: at for at, name in enumerate(NAMES)}
FUNCTION_WORDS = ("a", "an", "of", "on", "next", "to", "each", "other", "up")
WORDS = (
    *FUNCTION_WORDS,
    "two",
    "close",
    "holding",
    "red",
    "dog",
    "table",
    "man",
    "<name>",
    "<names>",
)
VOCABULARY = Vocabulary(WORDS)
MANIFEST = Manifest(
    name="slot",
    preprocessing=Preprocessing(8),
    decoder=DecoderInfo(1),
    vocabulary=WORDS,
    labels=tuple(Label(name, (plural,) if plural else ()) for name, (plural, _) in NAMES.items()),
    detection_threshold=0.5,
    familiarity_threshold=0.5,
    grammar=Grammar(
        plurals=tuple(plural for plural, _ in NAMES.values()),
        uncounted=(PLACES["tinfoil"], PLACES["scissors"]),
        prepositions={"on": (PLACES["table"], PLACES["tinfoil"]), "in": (), "of": ()},
        after_an=("airedale",),
        joiners=("of", "on", "next", "to", "holding", "a"),
        unfinished=("a", "an", "of", "on", "next", "to", "each", "two", "close", "holding"),
    ),
    verification=Verification(
        kinds=tuple(PLACES.get(kind, -1) for _, kind in NAMES.values()),
        function_words=FUNCTION_WORDS,
        object_weights={"bias": 0, "score": 1, "slot_score": 1},
        word_weights={"bias": 0, "evidence": 1},
        caption_weights={"bias": 0, "all_objects": 1},
        steer=1,
        steer_below=0.5,
        stop_below=0.3,
        stop_after_slot=0.35,
        warn_below=0.2,
        unfamiliar_below=0.75,
    ),
)
PIPELINE = Pipeline(MANIFEST)


class Script:
    """Writes its steps in turn. Of "x|y" it prefers x, and y is half as likely."""

    def __init__(self, text):
        self.steps = text.split()

    def step(self, token, state, condition):
        chances = np.full((len(token), len(VOCABULARY)), 1e-9, np.float32)
        chances[:, END] = 1e-4
        for row, (at,) in zip(chances, state.astype(int), strict=True):
            for rank, word in enumerate(self.steps[at].split("|") if at < len(self.steps) else ()):
                row[VOCABULARY.encode([word])] = 0.6 / 2**rank
        return Step(np.log(chances), (state + 1) / 100, state + 1)


def perception(subject=None, scores=(), evidence=(), familiarity=None):
    found = np.array([dict(scores).get(name, 0.9) for name in NAMES], np.float32)
    extras = {
        "subject": np.array([PLACES.get(subject, -1)]),
        "salience": found,
        "evidence": np.array([dict(evidence).get(x, 0.8) for x in VOCABULARY.tokens], np.float32),
        "boxes": np.array([[at / 10, 0, 1, 1] for at in range(len(NAMES))], np.float32),
    }
    return Perception(np.zeros(1, np.float32), found, familiarity, extras)


def caption(script, subject=None, scores=(), evidence=(), familiarity=None, **options):
    seen = perception(subject, scores, evidence, familiarity)
    draft = PIPELINE.draft(seen, PIPELINE.constrain(Options(**options)))
    return PIPELINE.complete([draft], Script(script))[0]


@pytest.mark.parametrize(
    ("script", "subject", "text"),
    [
        ("a <name> on a table", "airedale terrier", "an airedale terrier on a table"),
        ("an <name>", "chow chow", "a chow chow"),
        ("two <names>", "chow chow", "two chow chows"),
        ("a red <names>", "chow chow", "a red chow chow"),
        ("a red <name> on a table", "tinfoil", "red tinfoil on a table"),
        ("a man holding a <name>", "scissors", "a man holding scissors"),
        ("a man on a <name>", "chow chow", "a chow chow"),
        ("a man on a <name>", "table", "a man on a table"),
        ("a <name> of a table", "sheep", "a sheep"),
        ("a red close red close|dog", None, "a red close red dog"),
        ("a <name>", "sheep", "a sheep"),
        ("a <name>|dog", None, "a dog"),
        ("a dog|<name> next to a <name>|table", "chow chow", "a chow chow next to a table"),
        ("a <name> next to each|a table", "chow chow", "a chow chow next to a table"),
        ("two <names> next to each other", "chow chow", "two chow chows next to each other"),
        ("a dog on a", None, "a dog"),
    ],
)
def test_any_name_is_written_once_with_its_article_and_number(script, subject, text):
    assert caption(script, subject).text == text


def test_the_words_of_a_name_have_the_slots_own_gate_and_one_box():
    _, first, second, on, *_ = caption("a <name> on a table", "airedale terrier").words
    assert replace(first, word="terrier") == second
    assert (first.gate, first.probability, first.confidence) == (0.02, 0.6, 0.9)
    assert first.is_object
    assert first.box == (0.2, 0, 1, 1)
    assert (on.gate, on.confidence, on.box) == (0.03, None, None)


def test_a_banned_name_gives_way_to_its_kind():
    assert caption("a <name>", "airedale terrier", banned=["terrier"]).text == "a dog"
    assert caption("a <name>|man", "chow chow", banned=["chow chow", "dogs"]).text == "a man"


def test_a_prefix_is_kept_as_typed_and_may_hold_any_word():
    assert (
        caption("a a a <name>", "chow chow", prefix="an ugly old").text == "an ugly old chow chow"
    )


def test_given_words_are_facts_and_do_not_lower_the_confidence():
    doubts = {"scores": {"man": 0.01}, "evidence": {"<unknown>": 0.01}}
    given = caption("a a a a <name>", "chow chow", prefix="Acme man on a", **doubts)
    assert [word.confidence for word in given.words] == [1, 1, None, None, 0.9, 0.9]
    assert given.confidence == caption("a <name>", "chow chow", **doubts).confidence
    assert given.warnings == ()


@pytest.mark.parametrize(
    ("prefix", "sentence"),
    [
        ("", "A red dog."),
        ("a", "A red dog."),
        ("iPhone", "iPhone red dog."),
        ("adidas:", "adidas: red dog."),
        (" H&M\t", "H&M dog."),
        ("(İzmir) -", "(İzmir) - red dog."),
        ("L’Oréal C++ No.1,", "L’Oréal C++ No.1."),
        ("a red dog!", "A red dog!"),
    ],
)
def test_with_no_learnt_spelling_a_sentence_has_sentence_case_and_the_prefix_as_typed(
    prefix, sentence
):
    assert caption("a red dog", prefix=prefix).sentence == sentence


def test_it_stops_before_a_doubtful_object_and_drops_a_doubtful_lead():
    script = "a man holding a <name> on a table"
    assert caption(script, "chow chow", {"table": 0.1}).text == "a man holding a chow chow"
    assert caption(script, "chow chow", {"man": 0.1}).text == "a chow chow"
    assert caption(script, "chow chow", {"table": 0.4}).words[-1].confidence == 0.4
    assert caption("a man on a <name>", "sheep", {"sheep": 0.6}).text == "a man"
    assert caption("a <name> on a red table", "sheep", evidence={"red": 0.3}).text == "a sheep"


def test_a_doubtful_subject_is_kept_and_warned_of():
    result = caption("a <name>", "chow chow", {"chow chow": 0.1})
    assert (result.text, result.confidence) == ("a chow chow", 0.1)
    assert result.warnings == (DOUBTFUL_WARNING,)


def test_an_unfamiliar_photo_is_warned_of_unless_its_caption_is_sure():
    assert caption("a <name>", "sheep", {"sheep": 0.9}, familiarity=0.1).warnings == ()
    unsure = caption("a <name>", "sheep", {"sheep": 0.6}, familiarity=0.1)
    assert unsure.warnings == (UNFAMILIAR_WARNING,)


def test_evidence_steers_the_choice_and_leaves_the_decoders_probability():
    assert caption("a dog|man", evidence={"dog": 0.4}).text == "a dog"
    (_, man) = caption("a dog|man", evidence={"dog": 0.1}).words
    assert (man.word, man.probability) == ("man", 0.3)


def test_objects_leave_out_the_kinds_of_what_they_list():
    scores = dict.fromkeys(NAMES, 0.0) | {"dog": 0.99, "chow chow": 0.8, "table": 0.9}
    assert [x.label for x in caption("a dog", scores=scores).objects] == ["table", "chow chow"]


@pytest.mark.parametrize(
    ("max_words", "text"),
    [(2, "chow chow"), (5, "a chow chow"), (8, "a close up of a chow chow")],
)
def test_max_words_leaves_a_whole_phrase(max_words, text):
    script = "a close up of a <name> on a table"
    assert caption(script, "chow chow", max_words=max_words).text == text


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=25),
    st.sampled_from([None, *NAMES]),
    st.dictionaries(st.sampled_from(list(NAMES)), st.floats(0, 1, allow_subnormal=False)),
    st.integers(1, 25),
    st.integers(1, 3),
    st.sampled_from([(), ("dog",), ("chow",), ("table", "man")]),
)
def test_any_decoder_keeps_the_rules(script, subject, scores, max_words, beam_width, banned):
    options = {"max_words": max_words, "beam_width": beam_width, "banned": banned}
    result = caption(" ".join(script), subject, scores, **options)
    words = result.text.split()
    assert words == [word.word for word in result.words]
    assert 0 < len(words) <= max_words
    assert not {"<name>", "<names>", *banned} & set(words)
    assert 0 <= result.confidence <= 1


def test_the_manifest_reads_back(tmp_path):
    MANIFEST.write(path := tmp_path / "manifest.json")
    assert Manifest.read(path) == MANIFEST


def test_explain_gives_the_reason_that_a_likelier_word_lost():
    backend = Script("a dog|<name> next to each|a man|table")
    backend.perceive = lambda _: [perception("chow chow", evidence={"man": 0.1})]
    pixels = np.arange(8 * 8 * 3, dtype=np.uint8).reshape(8, 8, 3)
    explained = explain_words(pixels, PIPELINE, backend)
    assert explained.caption.text == "a chow chow next to a table"
    assert {x.word: x.reason for step in explained.runners_up for x in step if x.reason} == {
        "dog": "the subject has a more exact name",
        "each": 'one thing has no "each other"',
        "man": "the photo shows too little sign of it",
    }
