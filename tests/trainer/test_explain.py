from pathlib import Path

import lxml.html
import pytest

from gatecap import Captioner, SetupError
from gatecap_trainer.explanation.page import render
from gatecap_trainer.explanation.words import Alternative, Explained
from gatecap_trainer.runs.folder import Run
from support.browser import VERIFIED, assert_shows_verified
from support.commands import gatecap
from support.pictures import encoded, picture
from support.toy_bundle import respelt


def test_the_page_shows_the_caption_and_its_runners_up(toy_bundle, tmp_path):
    photo = tmp_path / '"><script>x.png'
    picture(1).save(photo)
    gatecap("explain", photo, "--model", toy_bundle, cwd=tmp_path)
    page = lxml.html.parse(next(tmp_path.glob("*.explain.html")).open("rb")).getroot()
    caption = Captioner.load(toy_bundle).caption(photo)
    assert page.find(".//h1").text_content() == caption.text
    assert page.find(".//img").get("alt") == photo.name
    assert len(page.findall(".//script")) == 2  # the record, and what shows it
    assert f"{caption.familiarity:.2f}" in page.text_content()
    rows = [[cell.text_content().strip() for cell in row] for row in page.find(".//tbody")]
    for (text, confidence, gate, probability, others), word in zip(
        rows, caption.words, strict=True
    ):
        assert (text, confidence, gate, probability) == (
            word.word,
            "–",
            f"{word.gate:.2f}",
            f"{word.probability:.2f}",
        )
        chances = dict(other.split() for other in others.splitlines())
        assert len(chances) == 3
        assert text not in chances
        assert sum(map(float, chances.values())) + word.probability <= 1.02


def test_doubt_boxes_and_reasons_are_shown(page, tmp_path):
    others = [Alternative("</script>" * 9, 0.7, "<b>the detector does not see one")]
    explained = Explained(VERIFIED, [others] * len(VERIFIED.words))
    html = render(
        "a.jpg", encoded(picture(0).resize((768, 512)), "JPEG"), explained, [("<i>", 0.5)]
    )
    (path := tmp_path / "page.html").write_text(html, "utf-8")
    page.goto(path.as_uri())
    assert_shows_verified(page)
    assert page.locator(".reason").first.text_content() == others[0].reason
    assert page.locator("#words .doubtful").all_text_contents() == ["car"]
    assert page.locator("#nearest td").all_text_contents() == ["<i>", "50.0%"]


def test_a_run_with_no_sentences_still_gets_its_page(toy_bundle, tmp_path, in_process, caplog):
    run = Path(__file__).parents[1] / "frozen/format-2/honda-run"
    picture(1).save(photo := tmp_path / "a.png")
    command = "explain", photo, "--run", run, "--output", tmp_path / "a.html", "--model"
    with pytest.raises(SetupError, match="was not exported from"):
        in_process(*command, toy_bundle)
    provenance = Run.open(run).manifest.provenance
    in_process(*command, respelt(toy_bundle, tmp_path / "bundle", provenance=provenance))
    assert "keeps no sentences" in caplog.text
    assert "Runners-up" in (tmp_path / "a.html").read_text("utf-8")


def test_it_replaces_nothing_unasked_and_names_a_bad_photo(toy_bundle, tmp_path, in_process):
    (mine := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(SetupError, match="--overwrite"):
        in_process("explain", "photo.png", "--output", mine)
    done = gatecap(
        "explain", mine, "--model", toy_bundle, "--output", mine, "--overwrite", expect=1
    )
    assert "mine.html" in done.stderr
    assert mine.read_text() == "mine"
