import json
import random

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from gatecap import SetupError
from gatecap_trainer.evaluation.java import has_java
from gatecap_trainer.evaluation.scores import quick_cider, score_captions, tokenise
from gatecap_trainer.evaluation.tokenisers import plain_tokenise, ptb_tokenise
from support.commands import gatecap
from support.gateway import lacking

PUBLISHED = {"Bleu_1": 0.579, "Bleu_2": 0.404, "Bleu_3": 0.279, "Bleu_4": 0.191}
PUBLISHED |= {"METEOR": 0.195, "ROUGE_L": 0.396, "CIDEr": 0.600}
TURKISH = "-Duser.language=tr -Duser.country=TR -Dfile.encoding=US-ASCII"


@pytest.fixture
def java():
    if not has_java():
        lacking("needs Java")


def score_published(shared, env=None):
    folder = shared / "data/scorer"
    files = folder / "results.json", "--references", folder / "references.json"
    return gatecap("evaluate", *files, "--json", env=env)


def test_the_published_scores(shared, java):
    report = json.loads(score_published(shared).stdout)
    assert {key: round(report[key], 3) for key in PUBLISHED} == PUBLISHED
    assert report["tokeniser"] == "PTB"


def test_without_java_the_scores_are_near_and_say_so(shared, tmp_path):
    done = score_published(shared, {"PATH": str(tmp_path)})
    report = json.loads(done.stdout)
    assert "Java was not found" in done.stderr
    assert report["tokeniser"] == "plain"
    assert "METEOR" not in report
    for key in PUBLISHED.keys() - {"METEOR"}:
        assert report[key] == pytest.approx(PUBLISHED[key], abs=0.003)


def test_perfect_captions_score_fully_whatever_the_locale_or_line_breaks(java, monkeypatch):
    monkeypatch.setenv("_JAVA_OPTIONS", TURKISH)
    monkeypatch.setenv("LC_ALL", "C")
    captions = {"a": "A CAT\rIS\u2028IN\x0ba café", "b": "one ||| two\r\nthree four"}
    references = {"b": ["one ||| two three four", "..."], "a": ["far off", "a cat is in a café"]}
    scores = score_captions(captions, references)
    assert scores.keys() == PUBLISHED.keys()
    for key in ("Bleu_4", "METEOR", "ROUGE_L"):
        assert scores[key] == pytest.approx(1, abs=0.01)


def test_no_caption_shifts_the_next_ones(java):
    odd = [*"\n\r\x0b\x0c\x85\u2028\u2029\0\ud800.'\"<>&( 😀", "<a b='", "'>", "<!--", "-->", "Mr."]
    pick = random.Random(0)
    noise = ["".join(pick.choices([*odd, "a"], k=pick.randrange(8))) for _ in range(1000)]
    lines = ptb_tokenise([text for n, own in enumerate(noise) for text in (own, f"mark{n}")])
    assert lines[1::2] == [f"mark{n}" for n in range(1000)]


def test_tokens_equal_pycocoevalcaps(java):
    texts = ["The man's dog isn't (very) big.", "A 3.5-inch T-shirt, <unk> & co!", "", "x < y"]
    theirs = PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
    assert ptb_tokenise(texts) == theirs


def test_the_plain_tokeniser_splits_endings():
    assert plain_tokenise(["The man's T-shirt isn't red."]) == ["the man 's t-shirt is n't red"]


def test_quick_cider_scores_each_photo():
    references = [["a cat sits on it"], ["two dogs run far away"], ["one red bus stops here"]]
    assert quick_cider(["A cat sits on it.", "", "a cat"], references) == pytest.approx([10, 0, 0])


def test_what_cannot_be_scored_is_refused():
    with pytest.raises(SetupError, match="b has a caption but no references"):
        score_captions({"b": "a cat"}, {"a": ["a cat"]})
    with pytest.raises(SetupError, match="hold no words"):
        quick_cider(["a cat"], [["..."]])
    with pytest.raises(SetupError, match="no captions"):
        quick_cider([], [])
    with pytest.raises(ValueError, match="2 captions, but references for 1"):
        quick_cider(["a", "b"], [["a"]])


@pytest.mark.parametrize(
    ("name", "references", "near", "far"),
    [
        ("characters", ["一只狗在草地上跑。", "两个男人打篮球。"], "狗在草地上", "小猫睡觉"),
        ("characters", ["犬が芝生を走る。", "男の人が泳ぐ。"], "犬が走る", "猫は寝た"),
        ("characters", ["สุนัขวิ่งบนหญ้า", "ผู้ชายเล่นฟุตบอล"], "สุนัขวิ่ง", "แมว"),
        ("words", ["Ein braun/weißer Hund läuft.", "Zwei Männer"], "weißer", "wei"),
        ("words", ["İki köpek koşuyor.", "Üç adam"], "iki", "ki"),
    ],
)
def test_other_languages_are_scored_by_their_own_units(name, references, near, far):
    each = [[text] for text in references]
    assert tokenise([near, far], each).tokeniser == name
    assert quick_cider([near, far], each)[0] > 0 == quick_cider([far, far], each)[0]


def test_meteor_scores_characters(java):
    references = {1: ["一只狗在草地上跑。"]}
    whole, part = (
        score_captions({1: x}, references, ["meteor"]) for x in ("一只狗在草地上跑", "一只猫")
    )
    assert whole["METEOR"] > 0.9 > part["METEOR"] > 0


def test_english_with_a_few_accents_is_still_english():
    references = [["Crème Brûlée"], ["Mapo Tofu 麻婆豆腐"], *[["a dog’s dinner"]] * 8]
    assert tokenise(["a"] * 10, references).tokeniser in ("PTB", "plain")
