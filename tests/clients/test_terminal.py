"""Captions in a terminal that has no colour."""

from dataclasses import replace
from pathlib import Path

from gatecap import Word
from gatecap_client.job.terminal import ShadedOutput, Terminal
from gatecap_client.results import Photo, Result
from support.browser import VERIFIED


def test_a_doubtful_word_has_a_mark_that_is_explained_once(capsys):
    words = (
        Word("小", 0.5, 1, False, 0.1),
        Word("猫", 0.5, 1, True, 0.2),
        Word("跑", 0.5, 1, False, 0.9),
    )
    output = ShadedOutput(Terminal(progress=False))
    for caption in (VERIFIED, replace(VERIFIED, text="小猫跑", words=words)):
        output.write(Result(Photo(Path(), "a.jpg"), caption))
    shown = capsys.readouterr()
    assert shown.out == "a.jpg  a cat near a car?\na.jpg  小猫?跑\n"
    assert shown.err.count("is doubtful") == shown.err.count("the gate") == 1
