import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap_trainer.captioner.concepts import BREAK, Phrase, phrases_of
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.parsing import EnglishParser, english_concepts
from gatecap_trainer.captioner.world import draw_sentences, read_world

CONCEPTS = english_concepts(builtin_names())
PARSE = EnglishParser(CONCEPTS)


def shown(text):
    def unit(x):
        words = [*(CONCEPTS.looks[look].text for look in x.looks), CONCEPTS.texts[x.concept]]
        return f"[{'+'.join(words)}]"

    return " ".join(unit(x) if isinstance(x, Phrase) else x for x in PARSE(text))


@pytest.mark.parametrize(
    ("text", "parse"),
    [
        ("Two brown dogs are running.", "[plural+two+brown+dog] [running]"),
        ("An orange cat eats an orange", "a [orange+cat] [eating] a [orange]"),
        ("The man holds his hot dog", "a [man] [holding] a [hot dog]"),
        ("A black and white cow, a sheep", "a [black and white+cow] and a [sheep]"),
        ("several people on a brick wall", "a group of [plural+many+person] on a [brick wall]"),
        ("A boy swings a bat", "a [boy] [swinging] a [baseball bat]"),
        ("a bat in a cave", "a [bat] in a [cave]"),
        ("a beautiful asian woman", "a [woman]"),
        ("a girl contemplates a kite", "a [girl] | a [kite]"),
    ],
)
def test_a_sentence_is_read_as_its_concepts(text, parse):
    assert shown(text) == parse


WORDS = "a the two big red dog dogs orange watch sitting on of and , his very xyzzy group to is"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=12))
def test_any_words_give_only_concepts_and_joining_words(words):
    for unit in PARSE(" ".join(words)):
        if isinstance(unit, Phrase):
            assert CONCEPTS.is_thing(unit.concept) or not unit.looks
        else:
            assert unit in (BREAK, *CONCEPTS.joiners)


def test_the_world_has_a_row_for_many_names_and_its_sentences_can_be_read():
    names = [row.name for row in read_world()]
    assert len(set(names)) == len(names) >= 1500
    assert set(names) <= set(CONCEPTS.texts)
    parses = list(map(PARSE, draw_sentences(CONCEPTS.names, 1)[::20]))
    assert all(map(phrases_of, parses))
    assert sum(BREAK in parse for parse in parses) < 0.2 * len(parses)
