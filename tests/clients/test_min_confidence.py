"""`--min-confidence`: doubtful captions are held back."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest

from gatecap_client.job.engines import InProcess
from support.outputs import FLAGS, MINE, captions, edit


@pytest.fixture
def confident(monkeypatch, one_by_one):
    """Each photo is 0.3 surer than the one before."""
    original, given = InProcess.begin, {}

    def begin(self, image, options):
        confidence = given.setdefault(image.name, round(0.3 * (len(given) + 1), 1))
        return replace(*self.complete([original(self, image, options)]), confidence=confidence)

    monkeypatch.setattr(InProcess, "begin", begin)


@pytest.mark.parametrize("kind", ["sidecar", "xmp", "metadata"])
def test_doubtful_captions_are_held_back(job, caption, confident, kind):
    def written():
        return [name for name, text in captions(kind).items() if text]

    job("out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as table:
        assert [row["confidence"] for row in csv.DictReader(table)] == ["0.3", "0.6", "0.9"]
    run = caption("photos", *FLAGS[kind], "--min-confidence", 0.6)
    assert (
        f"a.jpg: held back, with a confidence of 0.30: {captions('out.csv')['a.jpg']}" in run.stderr
    )
    assert written() == ["trip/b.jpg", "trip/c.jpg"]
    run = caption("photos", *FLAGS[kind], "--min-confidence", 0.7)
    assert "2 skipped: held back" in run.stderr
    assert written() == ["trip/c.jpg"]
    edit("out.csv", "a.jpg", MINE)
    caption("photos", *FLAGS[kind], "--min-confidence", 0.7, "--from", "out.csv", model=None)
    assert sorted(written()) == ["a.jpg", "trip/c.jpg"]
    assert "0 done" in caption("photos", *FLAGS[kind]).stderr
    assert captions(kind) == captions("out.csv")


def test_a_model_with_no_confidence_is_refused(caption, add_photos):
    flags = [add_photos("a.jpg"), "-f", "sidecar"]
    for written in (False, True):
        assert "gives none" in caption(*flags, "--min-confidence", 0.5, expect=2).stderr
        assert Path("photos/a.txt").exists() == written
        caption(*flags)
