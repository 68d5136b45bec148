import random

import pytest

from gatecap.text.tokenizer import SCRIPT_TOKENIZER, WORD_TOKENIZER, tokenizer_for


@pytest.mark.parametrize(
    ("text", "tokens", "joined"),
    [
        ("穿T恤的2个宝宝。", "穿 t 恤 的 2 个 宝 宝", "穿t恤的2个宝宝"),
        ("赤いコート・New York", "赤 い コ ー ト new york", "赤いコートnew york"),
        ("ผู้ชาย ขี่ม้า", "ผู้ ช า ย ขี่ ม้ า", "ผู้ชายขี่ม้า"),
        ("བོད་སྐད།", "བོ ད་ སྐ ད", "བོད་སྐད"),
        ("검은 개 두 마리", "검은 개 두 마리", "검은 개 두 마리"),
        ("İki kedi, I\u0307zmir’de", "iki kedi izmir'de", "iki kedi izmir'de"),
        ("A man's T-shirt", "a man's t-shirt", "a man's t-shirt"),
    ],
)
def test_scripts_without_spaces_are_split_by_character(text, tokens, joined):
    assert SCRIPT_TOKENIZER.split(text) == tokens.split()
    assert SCRIPT_TOKENIZER.join(tokens.split()) == joined


def test_joined_tokens_split_into_the_same_tokens():
    pick = random.Random(0)
    for _ in range(2000):
        text = "".join(pick.choices("aBİ7 -'，。宝人ーかผู้่ខ្မြ한\u0301\u3099", k=pick.randrange(12)))
        tokens = SCRIPT_TOKENIZER.split(text)
        assert SCRIPT_TOKENIZER.split(SCRIPT_TOKENIZER.join(tokens)) == tokens, text


def test_only_a_text_that_needs_it_gets_the_newer_tokenizer():
    spaced = ["Ein Mädchen läuft.", "Muž jí.", "a dog"] * 40
    assert tokenizer_for([*spaced, "Mapo Tofu 麻婆豆腐"]) is tokenizer_for([]) is WORD_TOKENIZER
    assert tokenizer_for([*spaced, *["一个小女孩。"] * 12]) is SCRIPT_TOKENIZER
    assert tokenizer_for(["İki adam.", "Bir köpek."]) is SCRIPT_TOKENIZER
