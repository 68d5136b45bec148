from itertools import product

import pytest

from gatecap import SetupError
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.recipes.schema import Text
from gatecap_trainer.tokens import Sentence
from support.tiny_training import SENTENCES


def test_every_sentence_is_kept_or_counted():
    odd = ["!!!", SENTENCES[0].upper(), "a cat", "a " * 30, "a small cat near the gnu"]
    corpus = build_corpus([*SENTENCES, *odd], Text())
    assert sorted(x.plain for x in corpus.sentences) == sorted(SENTENCES)
    assert corpus.dropped == {
        "no words": 1,
        "under 5 words": 1,
        "over 16 words": 1,
        "words seen under 15 times": 1,
    }
    assert "gnu" not in corpus.words
    assert [(x.place - len(SENTENCES), x.text) for x in corpus.dropped_lines] == [
        (at, odd[at]) for at in (0, 2, 3, 4)
    ]
    weights = dict(zip((x.plain for x in corpus.sentences), corpus.weights, strict=True))
    assert weights == dict.fromkeys(SENTENCES, 1) | {SENTENCES[0]: 2}


def test_characters_are_tokens_and_two_count_as_a_word():
    parts = product(("一只白色的小狗", "一只黑色的小猫"), "上下里外旁", ("睡觉", "玩耍", "休息"))
    texts = [f"{who}在绿色的草地{where}安静地{what}。" for who, where, what in parts]
    corpus = build_corpus([*texts, "狗" * 33], Text(tokenizer="auto", min_count=1))
    assert corpus.tokenizer.name == "scripts"
    assert {len(x.tokens) for x in corpus.sentences} == {19}
    assert corpus.dropped == {"over 16 words": 1}
    assert corpus.tokens_for(20) == 38
    english = build_corpus(SENTENCES, Text(tokenizer="auto"))
    assert (english.tokenizer.name, english.tokens_for(20)) == ("words", 20)


def test_the_order_of_the_file_is_lost():
    corpus = build_corpus(SENTENCES, Text())
    assert corpus == build_corpus(reversed(SENTENCES), Text())
    assert [x.plain for x in corpus.sentences] != SENTENCES


def test_a_sentence_keeps_its_text_and_the_digest_knows_only_its_tokens():
    written = [f"{sentence.capitalize()}." for sentence in SENTENCES]
    corpus = build_corpus(written, Text())
    assert {x.text for x in corpus.sentences} == set(written)
    assert corpus.digest() == build_corpus(SENTENCES, Text()).digest()
    assert corpus.digest().startswith("d9bd48115e28528d")  # as in stored runs
    assert build_corpus(written + SENTENCES, Text()) == build_corpus(SENTENCES + written, Text())


def test_the_rules_loosen_for_a_small_corpus_of_short_titles():
    titles = [f"blue vase model{number}" for number in range(50)]
    assert len(build_corpus(titles, Text()).sentences) == 50
    with pytest.raises(SetupError, match="50 for under 5 words"):
        build_corpus(titles, Text(keep_at_least=0))


def test_a_share_of_unknown_words_may_stay():
    one, two = "a small cat sitting on the gnu", "a small yak sitting on the emu"
    corpus = build_corpus([*SENTENCES, one, two], Text(max_unknown=0.15))
    assert Sentence.of(one) in corpus.sentences
    assert Sentence.of(two) not in corpus.sentences
    assert "gnu" not in corpus.words
