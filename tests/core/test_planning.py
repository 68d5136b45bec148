"""From a planner's choices to a record, with the shipped lexicon and writer and made-up photos."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatecap import OptionError, Options
from gatecap.backend import Perception, Step
from gatecap.bundle.folder import DECODER, Bundle, graph_file
from gatecap.decoding.links import RELATIONS
from gatecap.decoding.phrases import NUMBERS, PLURAL
from gatecap.pipeline import Pipeline
from gatecap.runtime.sessions import Session
from gatecap.text.vocabulary import split_words

BUNDLE = Bundle.open()
LEXICON = BUNDLE.manifest.lexicon
CONCEPTS = [*(label.name for label in BUNDLE.manifest.labels), *LEXICON.words]


class Writer:
    session = Session(BUNDLE.folder / graph_file(DECODER), 1)

    def step(self, token, state, condition):
        return Step(**self.session.run({"token": token, "state": state, "condition": condition}))


@cache
def pipeline(doubted=()):
    """Its judge gives a link 0.98, or 0.02 if it has one of these signals."""
    weights = {"always": 4.0} | dict.fromkeys(doubted, -8.0)
    return Pipeline(replace(BUNDLE.manifest, lexicon=replace(LEXICON, link_weights=weights)))


def seen(*choices, tones=(0, 0, 0, 0)):
    """A choice is a concept, or a tuple of that, its probability and a dict of its looks'."""
    rows = [(x, 0.95, {}) if isinstance(x, str) else (*x, {})[:3] for x in choices]
    looks, scores = np.zeros((len(rows), 9), np.int64), np.zeros((len(rows), 9), np.float32)
    looks[:, :NUMBERS], looks[:, NUMBERS:] = range(NUMBERS), NUMBERS
    for row, (_, _, own) in enumerate(rows):
        for column, (text, true) in enumerate(own.items(), NUMBERS):
            look = LEXICON.looks.index(text)
            if look < NUMBERS:
                scores[row, look], scores[row, PLURAL] = true, 0.95
            else:
                looks[row, column], scores[row, column] = look, true
    extras = {
        "concepts": np.array([CONCEPTS.index(x[0]) for x in rows]),
        "mentions": np.full(len(rows), 0.6, np.float32),
        "boxes": np.float32([[0.1, 0.2, 0.7, 0.9], *[[0.6, 0.1, 0.9, 0.5]] * (len(rows) - 1)]),
        "looks": looks,
        "look_scores": scores,
        "look_mentions": scores * 0.8,
        "usual_links": np.zeros((len(rows), 2, len(LEXICON.link_kinds) + 1), np.float32),
        "relations": np.zeros((len(rows), len(rows), len(RELATIONS)), np.float32),
        "tones": np.float32(tones),
    }
    return Perception(np.zeros(0, np.float32), np.float32([x[1] for x in rows]), 0.9, extras)


def caption(perception, doubted=(), **options):
    own = pipeline(doubted)
    return own.complete([own.draft(perception, own.constrain(Options(**options)))], Writer())[0]


def objects(record):
    return {x.label for x in record.objects}


PUPPY = seen(("puppy", 0.9, {"brown": 0.85}), "sitting", "grass")
SHOPPED = seen("man", ("shirt", 0.9, {"blue": 0.9}), "standing")


def test_a_plan_is_written_with_its_own_probabilities_and_boxes():
    record = caption(PUPPY)
    assert record.text.startswith("a brown puppy sitting ")
    assert record.text.endswith(" the grass")
    words = {x.word: x for x in record.words}
    assert (words["brown"].confidence, words["puppy"].confidence) == (0.85, 0.9)
    assert (words["brown"].box, words["puppy"].box) == (None, (0.1, 0.2, 0.7, 0.9))
    assert words["puppy"].gate > 0.9 > 0.1 > words["a"].gate
    assert words["the"].confidence is None
    assert record.words[-3].confidence == 0.982  # the link
    assert record.confidence == pytest.approx(0.85 * 0.9 * 0.95 * 0.982 * 0.95, abs=1e-3)
    assert objects(record) == {"puppy", "grass"}


def test_a_doubtful_link_is_said_in_other_words():
    bed = seen("cat", "bed")
    assert caption(bed).text == "a cat on a bed"
    other = caption(bed, ("on",)).text.split()
    assert (other[1], other[-1], "on" in other) == ("cat", "bed", False)


def test_an_action_with_a_doubtful_object_is_left_out():
    thirsty = seen("woman", "holding", "cup")
    assert caption(thirsty).text == "a woman holding a cup"
    assert caption(thirsty, ("verb",)).text == "a woman with a cup"


@pytest.mark.parametrize("choices", [("snowplow", "dog"), ("tripod", "man")])
def test_what_cannot_be_linked_leaves_the_caption_to_the_subject_and_stays_an_object(choices):
    record = caption(seen(*choices), ("always",))
    assert (record.text, objects(record)) == (f"a {choices[0]}", set(choices))


def test_the_link_after_a_prefix_is_judged_unless_the_prefix_has_it():
    assert caption(PUPPY, ("always",), prefix="my dog").text == "my dog"
    assert caption(PUPPY, ("always",), prefix="my dog in").text.endswith("grass")


def test_a_picture_is_of_its_subject_or_goes_unsaid():
    assert caption(seen("woman", "painting", tones=(0, 0, 0, 1)), ("of",)).text == "a woman"


def test_the_of_in_a_group_is_no_link():
    record = caption(seen("man", ("sheep", 0.9, {"many": 0.9})), ("of",))
    assert record.text.endswith(" of sheep")
    assert record.words[-2].confidence is None


def test_a_plural_counts_against_the_caption_only_where_it_is_said():
    puppies = seen(("puppy", 0.9, {"two": 0.9}))
    assert caption(puppies).confidence == pytest.approx(0.9 * 0.9)
    assert caption(puppies, banned=["two"]).confidence == pytest.approx(0.9 * 0.95)


def test_a_colour_stays_with_its_object():
    record = caption(seen(("cat", 0.9, {"orange": 0.9}), ("couch", 0.9, {"blue": 0.9})))
    assert record.text.startswith("an orange cat ")
    assert record.text.endswith(" a blue couch")


@pytest.mark.parametrize("detail", ["short", "normal", "full"])
def test_what_is_probably_false_is_never_written_or_listed(detail):
    record = caption(seen(("crib", 0.9, {"pink": 0.45}), ("baby", 0.45)), detail=detail)
    assert (record.text, objects(record)) == ("a crib", {"crib"})


def test_with_no_sure_subject_it_speaks_only_of_the_photo():
    record = caption(seen(("animal", 0.3), "grass", tones=(1, 1, 0, 0)))
    assert (record.text, record.objects, record.confidence) == ("a dark blurred photo", (), 0)
    assert record.warnings


def test_an_unsure_man_is_a_person_and_an_unsure_count_a_plural():
    assert caption(seen(("man", 0.6))).text == "a person"
    assert caption(seen(("beagle", 0.6))).text == "a hound"
    assert caption(seen(("puppy", 0.9, {"two": 0.55}))).text == "puppies"
    assert caption(seen(("puppy", 0.9, {"three": 0.95}))).text == "three puppies"


def test_a_painting_frames_its_subject_unless_it_only_hangs_there():
    assert caption(seen("woman", "painting", tones=(0, 0, 0, 1))).text == "a painting of a woman"
    assert caption(seen("woman", "painting")).text.startswith("a woman")
    grey = caption(seen("horse", tones=(0, 0, 1, 0)))
    assert grey.text == "a black and white photo of a horse"


@pytest.mark.parametrize(
    ("choices", "unsaid"),
    [
        ([("mountain", 0.9, {"snowy": 0.9}), "snow"], {"snowy", "snow"}),
        (["turtle", "sand", "beach"], {"sand", "beach"}),
        (["duck", "water", "lake"], {"water", "lake"}),
        (["motorcycle", "parked", "sitting", "garage"], {"parked", "sitting"}),
        (
            ["sheep", ("mountain", 0.9, {"rocky": 0.9}), ("rock", 0.9, {"two": 0.6})],
            {"rocky", "rocks"},
        ),
        ([("girl", 0.9, {"little": 0.9, "young": 0.9})], {"little", "young"}),
        ([("coat", 0.9, {"dark": 0.9, "black": 0.9})], {"dark", "black"}),
    ],
)
def test_one_fact_is_not_said_twice(choices, unsaid):
    assert len(unsaid.intersection(caption(seen(*choices)).text.split())) == 1


def test_a_part_is_said_only_for_a_look_of_its_own():
    assert caption(seen("tricycle", "wheel")).text == "a tricycle"
    bear = seen(("bear", 0.9, {"white": 0.9}), ("head", 0.9, {"white": 0.9}))
    assert caption(bear).text.split().count("white") == 1


def test_a_part_whose_number_is_unsure_goes_unsaid():
    cat = seen("cat", ("eye", 0.95, {"green": 0.95}))
    for plural, text in [(0.6, "a cat"), (0.9, "a cat with green eyes")]:
        cat.extras["look_scores"][1, PLURAL] = plural
        assert caption(cat).text == text


def test_a_caption_does_not_end_on_lying():
    assert caption(seen("dog", "lying")).text == "a dog"
    assert caption(seen("dog", "lying", "bed")).text == "a dog lying on a bed"


def test_two_animals_in_one_place_are_one():
    apart, together = seen("whale", "shark"), seen("whale", "shark")
    together.extras["boxes"][1] = together.extras["boxes"][0]
    assert objects(caption(apart)) == {"whale", "shark"}
    assert (caption(together).text, objects(caption(together))) == ("a whale", {"whale"})


def test_a_thing_that_few_would_mention_is_no_filler_but_the_ground_is():
    bare = seen("dog", "bucket", "grass")
    bare.extras["mentions"][1:] = 0.15
    assert {"bucket", "grass"}.intersection(caption(bare).text.split()) == {"grass"}


def test_only_the_subject_and_the_living_are_counted():
    words = caption(seen(("man", 0.9, {"two": 0.9}), ("beard", 0.9, {"two": 0.9}))).text.split()
    assert (words[:2], words[-1], words.count("two")) == (["two", "men"], "beards", 1)


def test_a_map_is_not_of_its_background():
    record = caption(seen("map", ("background", 0.95, {"white": 0.95})))
    assert record.text == "a map on a white background"


@pytest.mark.parametrize("thing", ["toolbox", "telescope", "vase"])
def test_a_person_is_with_what_the_text_puts_nobody_on_or_in(thing):
    assert caption(seen("man", thing)).text == f"a man with a {thing}"


def test_a_page_does_not_hold_what_its_text_mentions():
    record = caption(seen("receipt", "banana"))
    assert (record.text, objects(record)) == ("a receipt", {"receipt"})


@pytest.mark.parametrize(
    ("name", "ban", "kind"),
    [("man", "man", "person"), ("girl", "boys,girls", "child"), ("banana", "bananas", "fruit")],
)
def test_a_banned_name_is_its_kind_in_the_caption_and_the_objects(name, ban, kind):
    record = caption(seen(name), banned=[ban])
    assert (record.text.split()[-1], objects(record)) == (kind, {kind})


@pytest.mark.parametrize(
    ("prefix", "start"),
    [
        ("Photo:", "Photo: a brown puppy"),
        ("★", "★ A brown puppy"),
        ("a photo of", "A photo of a brown puppy"),
        ("my dog", "my dog sitting"),
        ("Rex lying on", "Rex lying on "),
    ],
)
def test_a_prefix_is_continued_as_what_it_is(prefix, start):
    record = caption(PUPPY, prefix=prefix)
    assert record.sentence.startswith(start)
    assert record.text.endswith("grass")


@pytest.mark.parametrize("brand", ["Acme", "Puma", "Puma Men"])
def test_after_a_brand_it_describes_the_product(brand):
    assert caption(SHOPPED, prefix=brand).sentence == f"{brand} blue shirt."


def test_a_prefix_that_cannot_be_finished_is_refused():
    with pytest.raises(OptionError, match="no room to finish"):
        caption(PUPPY, prefix="a photo of", max_words=3)
    record = caption(PUPPY, prefix="a photo of", max_words=5)
    assert (record.text, record.truncated) == ("a photo of a puppy", True)
    assert not caption(PUPPY, max_words=15).truncated


def test_detail_sets_how_much_is_said():
    names = ("riding", "horse", "beach", "hat", "ocean", "dog", "rock", "cloud")
    rich = seen(("woman", 0.9, {"young": 0.9}), *((x, 0.9) for x in names))
    rich.extras["mentions"][4:] = 0.05
    short, normal, full = (len(caption(rich, detail=x).words) for x in ("short", "normal", "full"))
    assert short <= 7 < normal < full <= 30


CHANCES = st.integers(0, 64).map(lambda x: x / 64)
CHOICES = st.lists(
    st.tuples(
        st.sampled_from([*CONCEPTS[::97], "man", "dog", "table", "holding", "sitting", "grass"]),
        CHANCES,
        st.dictionaries(st.sampled_from(LEXICON.looks[1:]), CHANCES, max_size=3),
    ),
    min_size=1,
    max_size=8,
    unique_by=lambda choice: choice[0],
)


@settings(max_examples=150)
@given(
    CHOICES,
    st.sampled_from(["short", "normal", "full"]),
    st.none() | st.integers(1, 12),
    st.lists(st.sampled_from(["man", "dog", "on", "with", "red", "two", "photo"]), max_size=3),
    st.sampled_from([1, 3]),
    st.sampled_from([(), ("on", "in"), ("with", "verb", "of"), ("always",)]),
)
def test_any_plan_gives_a_whole_caption_that_adds_no_fact(
    choices, detail, most, banned, beam, doubted
):
    perception = seen(*choices)
    record = caption(
        perception, doubted, detail=detail, max_words=most, banned=banned, beam_width=beam
    )
    words, book = [x.word for x in record.words], pipeline(doubted).decoding.book
    allowed = {*BUNDLE.manifest.vocabulary, "an", "photo"}
    for text, true, looks in choices:
        for kind in book.lineage(CONCEPTS.index(text)) if true >= 0.5 else ():
            plural = LEXICON.plurals[kind] if book.is_thing(kind) else ""
            allowed.update(split_words(f"{CONCEPTS[kind]} {plural} {' '.join(looks)}"))
    assert set(words) <= allowed - set(banned)
    assert len(words) <= min(most or 30, LEXICON.levels[detail].most_words)
    assert all(x.confidence is None or x.confidence >= 0.5 for x in record.words)
    assert not words or words[-1] not in BUNDLE.manifest.vocabulary
    assert objects(record).isdisjoint(banned)
