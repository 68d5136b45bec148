import lxml.html
import pytest

from gatecap import Captioner, SetupError
from support.commands import gatecap
from support.pictures import picture


def test_the_page_shows_the_caption_and_its_runners_up(toy_bundle, tmp_path):
    photo = tmp_path / '"><script>x.png'
    picture(1).save(photo)
    gatecap("explain", photo, "--model", toy_bundle, cwd=tmp_path)
    page = lxml.html.parse(next(tmp_path.glob("*.explain.html")).open("rb")).getroot()
    caption = Captioner.load(toy_bundle).caption(photo)
    assert page.find(".//h1").text_content() == caption.text
    assert page.find(".//img").get("alt") == photo.name
    assert page.find(".//script") is None
    assert f"{caption.familiarity:.2f}" in page.text_content()
    rows = [[cell.text_content().strip() for cell in row] for row in page.find(".//table")[1:]]
    for (text, gate, probability, others), word in zip(rows, caption.words, strict=True):
        assert (text, gate, probability) == (
            word.word,
            f"{word.gate:.2f}",
            f"{word.probability:.2f}",
        )
        chances = dict(other.split() for other in others.split(", "))
        assert len(chances) == 3
        assert text not in chances
        assert sum(map(float, chances.values())) + word.probability <= 1.02


def test_it_replaces_nothing_unasked_and_names_a_bad_photo(toy_bundle, tmp_path, in_process):
    (mine := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(SetupError, match="--overwrite"):
        in_process("explain", "photo.png", "--output", mine)
    done = gatecap(
        "explain", mine, "--model", toy_bundle, "--output", mine, "--overwrite", expect=1
    )
    assert "mine.html" in done.stderr
    assert mine.read_text() == "mine"
