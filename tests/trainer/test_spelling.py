import json
import random
import re
from dataclasses import asdict
from itertools import permutations, product

import pytest

from gatecap.decoding.spelling import Speller, sentence_case
from gatecap.text.tokenizer import SCRIPT_TOKENIZER, WORD_TOKENIZER, tokenizer_for
from gatecap_trainer.data.spelling import learn_spelling
from gatecap_trainer.tokens import Sentence


def filled(*parts):
    return ["".join(x) for x in product(*(part.split("|") for part in parts))]


SHOP = filled(
    "Reid & Taylor|FILA|H&M|iBall|U.S. Polo",
    " Men's| Women",
    " Blue| Off-White",
    " T-shirt| Watch FS463| Pack of 2",
)
FOODS = ["Tomato", "Guanciale", "Chile", "Bok Choy", "Leeks"]
FOOD = [f"Pasta with {a}, {b}, and {c}" for a, b, c in permutations(FOODS, 3)]
FOOD += [f"{x} with {a} and {b}" for x in ("Pasta", "Rice") for a, b in permutations(FOODS, 2)]
GERMAN = [
    *filled(
        "Ein Mann|Ein Hund|Der Junge",
        ", der ",
        "im Park|am See|auf der Wiese|vor der Tür",
        " steht.| sitzt.| liegt.",
    ),
    *filled(
        "Der junge Mann|Der junge Hund|Ein Junge",
        " will essen| steht beim Essen",
        " im Park.| am See.| auf der Wiese.",
    ),
]
CHINESE = filled("一个男人|宝宝|穿T恤的人", "在草地上|在水里|在路边", "，旁边有", "狗。|猫。|车。")
FRENCH = filled(
    "L’homme|Un chat|Une fille",
    " d’ici| de Paris",
    "\u202f: ",
    "il dort|il court|il lit",
    "\u202f!",
)
TURKISH = filled("İki|Üç|Beş", " kedi| köpek| kuş", " İzmir'de| parkta", ".")


def speller(lines, words=None):
    tokenizer = tokenizer_for(lines)
    sentences = [Sentence.of(line, tokenizer) for line in lines]
    words = words or {word for x in sentences for word in x.tokens}
    own = Speller(learn_spelling(sentences, tokenizer, words), tokenizer, words)
    return lambda text, prefix="": own.spell(tokenizer.split(text), prefix)


@pytest.mark.parametrize("lines", [SHOP, FOOD, GERMAN, CHINESE, FRENCH, TURKISH])
def test_held_out_sentences_are_restored(lines):
    lines = random.Random(0).sample(lines, len(lines))
    held = lines[: len(lines) // 6]
    assert list(map(speller(lines[len(held) :] * 3), held)) == held


def test_new_words_follow_the_texts_habit():
    rare = [f"FILA {x}" for x in ("Sun-Dried Cap", "Belt AB12", "Navy Sock", "Tie", "Red Scarf")]
    assert speller(SHOP + rare)("puma sky-blue hat of xy99") == "Puma Sky-Blue Hat of XY99"
    assert speller(filled("a|this", " bird| gull", " sits| flies"))("One Tern") == "one tern"


def test_a_tokenised_text_gives_what_a_person_would_publish():
    lines = filled("A road|A river|Some fields", " , and ", "trees|cars|houses|boats", " .|. .")
    assert speller(lines)("a road and boats") == "A road, and boats."


def test_a_prefix_keeps_its_own_spelling():
    assert speller(SHOP)("fila women blue t-shirt", "Fila") == "Fila Women Blue T-shirt"
    assert speller(CHINESE)("iphone宝宝在水里", "iPhone：") == "iPhone：宝宝在水里。"


def test_it_holds_only_the_models_words():
    lines = [f"{line} by Secret & Hidden, Private" for line in SHOP]
    words = {word for line in SHOP for word in WORD_TOKENIZER.split(line)}
    spelling = learn_spelling(list(map(Sentence.of, lines)), WORD_TOKENIZER, words)
    stored = json.dumps(asdict(spelling)).lower()
    assert "taylor" in stored
    assert not re.search("secret|hidden|private", stored)


def test_sentence_case_has_the_capitals_that_are_certain():
    words = WORD_TOKENIZER.split("a german shepherd by a new tv in new york")
    spelt = Speller(sentence_case(), WORD_TOKENIZER, ()).spell(words)
    assert spelt == "A German shepherd by a new TV in New York."


def test_whatever_the_text_a_sentence_has_the_words_and_whole_brackets():
    pick = random.Random(0)
    parts = [*"aBİßΣ7宝人", " ", " ", ", ", " (", ") ", "。", "’", " & ", '"']
    for _ in range(10):
        lines = ["".join(pick.choices(parts, k=12)) for _ in range(100)]
        spell = speller(lines)
        for line in lines:
            spelt = spell(line)
            letters = ("".join(SCRIPT_TOKENIZER.split(x)).replace("'", "") for x in (line, spelt))
            assert len({x.casefold() for x in letters}) == 1
            assert spelt.count("(") == spelt.count(")")
