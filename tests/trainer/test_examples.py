"""The writer's examples: sentences, changed to be like real plans."""

import random

import pytest

from gatecap.decoding.phrases import Role
from gatecap.text.vocabulary import END, Vocabulary
from gatecap_trainer.captioner.examples import Examples
from gatecap_trainer.captioner.names import builtin_names
from gatecap_trainer.captioner.parsing import EnglishParser, english_concepts
from gatecap_trainer.captioner.settings import Writing

CONCEPTS = english_concepts(builtin_names())
PARSE, JOINERS = EnglishParser(CONCEPTS), Vocabulary(CONCEPTS.joiners)
CHANGES = ("cut", "actionless", "renamed", "extended", "with_misfit", "with_stranger", "framed")


def drawn(texts, count=300, **shares):
    """Each example's sentence, its plan's forms and its tokens."""
    settings, rng = Writing(**dict.fromkeys(CHANGES, 0) | shares), random.Random(0)
    examples = Examples(list(map(PARSE, texts)), CONCEPTS, 12, settings)
    for batch in examples.batches(rng.choices(range(len(texts)), k=count), rng):
        for plan, forms, _, targets in zip(*(x.tolist() for x in batch), strict=True):
            words = [*JOINERS.tokens, *(CONCEPTS.texts[x - 1] for x in plan if x)]
            tokens = targets[: targets.index(END)]
            yield " ".join(words[x] for x in tokens), forms, tokens


def sentences(texts, **shares):
    return {text for text, _, _ in drawn(texts, **shares)}


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("a man holding a cup", "a man with a cup"),
        ("a cat sitting on a bed", "a cat on a bed"),
        ("a man looking at the camera", "a man looking at the camera"),
    ],
)
def test_a_sentence_loses_its_action_only_if_it_stays_whole(text, plain):
    assert sentences([text], actionless=1) == {plain}


def test_two_actions_are_joined():
    assert sentences(["a man standing holding a dog"]) == {"a man standing and holding a dog"}


def test_a_longer_sentence_is_on_one_thing_only():
    longer = sentences(["a cat on a bed", "a cat on a rug", "a cat on a couch"], extended=1)
    assert "a cat on a bed near a rug and a couch" in longer
    assert {x.split().count("on") for x in longer} == {1}


def test_nobody_is_put_on_or_in_a_stranger():
    joined = sentences(["a man on a beach", "a camera on a tripod"], with_stranger=1)
    of_man = {x for x in joined if x.startswith("a man")}
    assert len(of_man) > 50
    assert all(x.endswith(" on a beach") and x.split()[2] in ("with", "and", "on") for x in of_man)


def test_however_it_is_changed_it_says_its_subject_and_no_phrase_twice():
    texts = ["a woman holding a cup in a kitchen", "a woman wearing a hat", "two dogs running"]
    for _, forms, tokens in drawn(texts, **dict.fromkeys(CHANGES, 0.5)):
        slots = [x - len(JOINERS) for x in tokens if x >= len(JOINERS)]
        assert len(slots) == len(set(slots))
        assert [at in slots for at, form in enumerate(forms) if form & Role.MAIN] == [True]
