"""Decoding keeps its rules whatever the model says, so the model here is noise."""

import itertools
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import OptionError, Options
from gatecap.backend import Perception, Step
from gatecap.bundle.manifest import DecoderInfo, Manifest, Preprocessing
from gatecap.decoding.rules import BannedPhrases, forbidden_word, no_stutter_of_characters
from gatecap.older.recording import UNFAMILIAR_WARNING
from gatecap.pipeline import Pipeline
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import END, Vocabulary
from support.toy_bundle import LABELS, WORDS

TABLE, VOCABULARY = LabelTable(LABELS), Vocabulary(WORDS)
PIPELINE = Pipeline(
    Manifest(
        name="noise",
        preprocessing=Preprocessing(8),
        decoder=DecoderInfo(1),
        vocabulary=WORDS,
        labels=LABELS,
        detection_threshold=0.5,
        veto_threshold=0.1,
        familiarity_threshold=0.5,
    )
)


class Noise:
    """Each row's output is a seeded function of its input. It is slow to end, and loves objects."""

    def step(self, token, state, condition):
        rows = [self._row(*row) for row in zip(token, state, condition, strict=True)]
        return Step(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))

    def _row(self, *inputs):
        random = np.random.default_rng(zlib.crc32(b"".join(x.tobytes() for x in inputs)))
        logits = random.normal(size=len(VOCABULARY)) * 2
        logits[END] -= 3
        logits[-10:] += 2
        return logits - np.logaddexp.reduce(logits), random.random(1), random.random(1)


class Script:
    """Prefers the words of a table, by the word before; and else the end."""

    def __init__(self, table):
        self.table = table

    def step(self, token, state, condition):
        probabilities = np.full((len(token), len(VOCABULARY)), 1e-6, np.float32)
        probabilities[:, END] = 1e-3
        for row, (last,) in zip(probabilities, token, strict=True):
            for word, probability in self.table.get(VOCABULARY.tokens[last], {}).items():
                row[VOCABULARY.encode([word])] = probability
        return Step(np.log(probabilities), np.zeros((len(token), 1), np.float32), state)


def caption(photos, options=None, model=None, unseen=(), familiarity=None):
    scores = np.array([label.name not in unseen for label in LABELS], np.float32)
    constraints = PIPELINE.constrain(options)
    seen = [Perception(np.array([photo], np.float32), scores, familiarity) for photo in photos]
    drafts = [PIPELINE.draft(perception, constraints) for perception in seen]
    return PIPELINE.complete(drafts, model or Noise())


photos = st.integers(0, 10_000)
options = st.builds(Options, max_words=st.integers(1, 30), beam_width=st.integers(1, 4))


def named(result):
    return [LABELS[mention.label].name for mention in TABLE.mentions(result.text.split())]


@given(photos, options)
def test_no_object_twice_in_any_form(photo, options):
    objects = named(*caption([photo], options))
    assert len(objects) == len(set(objects))


def test_without_the_rule_objects_do_repeat():
    results = caption(range(20), Options(unique=False))
    assert any(len(named(result)) > len(set(named(result))) for result in results)


@given(photos, options)
def test_it_ends_and_every_word_has_a_gate_and_a_probability(photo, options):
    (result,) = caption([photo], options)
    assert 1 <= len(result.words) <= options.max_words
    assert [word.word for word in result.words] == result.text.split()
    assert all(word.word in WORDS for word in result.words)
    assert all(0 <= word.gate <= 1 and 0 <= word.probability <= 1 for word in result.words)


@given(st.lists(photos, min_size=2, max_size=6), options)
def test_a_batch_equals_its_photos_one_by_one(batch, options):
    assert caption(batch, options) == [caption([photo], options)[0] for photo in batch]


@given(photos, st.sets(st.sampled_from(WORDS), max_size=len(WORDS)))
def test_banned_words_are_never_written(photo, banned):
    (result,) = caption([photo], Options(banned=sorted(banned)))
    assert not banned & set(result.text.split())


def test_banning_an_object_bans_its_other_forms():
    results = caption(range(20), Options(banned=["Cat"]))
    assert not any("cat" in named(result) for result in results)


@pytest.mark.parametrize("entry", ["red; cat", "red,cat", "red / cat", "red\ncat", "red、cat"])
def test_a_ban_may_be_a_list_and_covers_possessives(entry):
    banned = set(BannedPhrases([entry], PIPELINE.decoding.labels)(["a"]))
    assert banned >= {"red", "red's", "cat", "cat's", "kitten's"}


def test_a_banned_phrase_leaves_its_words_free():
    rule = BannedPhrases(["red cat"], PIPELINE.decoding.labels)
    assert (set(rule(["a"])), set(rule(["red"]))) == (set(), {"cat", "cat's"})


@given(photos, st.lists(st.sampled_from(WORDS), min_size=1, max_size=4), st.integers(1, 3))
def test_a_prefix_starts_the_caption(photo, prefix, width):
    (result,) = caption([photo], Options(prefix=" ".join(prefix), beam_width=width))
    assert result.text.split()[: len(prefix)] == prefix


@given(photos, st.sets(st.sampled_from(["cat", "dog", "hot dog", "bear", "couch", "café"])))
def test_an_object_that_the_detector_does_not_see_is_never_named(photo, unseen):
    assert not unseen & set(named(*caption([photo], unseen=unseen)))


def test_a_longer_name_is_not_a_repeat_nor_vetoed_with_the_shorter():
    chain = ["<start>", "dog", "with", "hot", "dogs"]
    script = Script({word: {after: 0.9} for word, after in itertools.pairwise(chain)})
    assert caption([0], model=script)[0].text == "dog with hot dogs"
    assert caption([0], Options(prefix="hot"), script, unseen=["dog"])[0].text == "hot dogs"


def test_a_beam_finds_what_greedy_decoding_misses():
    script = Script({"<start>": {"cat": 0.6, "dog": 0.4}, "dog": {"<end>": 0.99}})
    assert caption([0], model=script)[0].text == "cat"
    assert caption([0], Options(beam_width=2), script)[0].text == "dog"


@pytest.mark.parametrize("veto", [{"unseen": ["cat"]}, {"options": Options(banned=["cat"])}])
def test_a_veto_in_mid_phrase_rewords_the_caption_and_does_not_cut_it_off(veto):
    ends = {word: {"<end>": 0.99} for word in ("cat", "dog")}
    script = Script({"<start>": {"red": 0.6, "dog": 0.4}, "red": {"cat": 0.9}} | ends)
    assert caption([0], model=script)[0].text == "red cat"
    assert caption([0], model=script, **veto)[0].text == "dog"


def test_after_a_veto_a_doubtful_word_beats_a_doubtful_end():
    table = {"<start>": {"red": 1}, "red": {"cat": 0.8, "<end>": 0.1, "dog": 0.01}}
    script = Script(table | {"dog": {"<end>": 0.99}})
    assert caption([0], model=script, unseen=["cat"])[0].text == "red dog"


@given(photos, st.sets(st.sampled_from(["cat", "couch", "café"])))
def test_a_veto_that_never_strikes_leaves_the_greedy_caption(photo, unseen):
    (free,) = caption([photo], Options(max_words=3))
    (watched,) = caption([photo], Options(max_words=3), unseen=unseen - set(named(free)))
    assert watched.words == free.words


@pytest.mark.parametrize(("familiarity", "warns"), [(None, False), (0.49, True), (0.5, False)])
def test_an_unfamiliar_photo_gets_a_warning(familiarity, warns):
    (result,) = caption([0], familiarity=familiarity)
    assert result.familiarity == familiarity
    assert result.warnings == (UNFAMILIAR_WARNING,) * warns


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prefix": "a kitten", "banned": ["cat"]}, "also banned"),
        ({"prefix": "a red cat", "max_words": 2}, "max_words is 2"),
        ({"max_words": 0}, "from 1 to 64"),
        ({"beam_width": 17}, "from 1 to 16"),
    ],
)
def test_bad_options_name_the_cause(settings, cause):
    with pytest.raises(OptionError, match=cause):
        PIPELINE.constrain(Options(**settings))


@given(photos, st.integers(1, 4))
def test_a_prefix_may_hold_a_word_that_the_model_lacks(photo, width):
    (result,) = caption([photo], Options(prefix="a Zebra", beam_width=width))
    assert result.text.startswith("a zebra ")
    assert (result.words[1].probability, result.sentence) == (1, None)


@pytest.mark.parametrize(
    ("text", "is_stutter"),
    [
        *((text, False) for text in ("宝宝", "いろいろ", "一个穿红衣服的男人和一个穿蓝衣服的男人")),
        *((text, True) for text in ("宝宝宝", "小狗小狗小狗", "草地上草地上", ["的", "t", "t"])),
        ("一个穿红衣服的男人和一个穿红衣服的", True),
    ],
)
def test_a_doubled_character_is_no_stutter_but_a_loop_is(text, is_stutter):
    assert bool(forbidden_word([no_stutter_of_characters], [], tuple(text))) == is_stutter
