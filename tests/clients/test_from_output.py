"""`--from`: another format for the same captions and corrections, with no model."""

from pathlib import Path

import pytest

from gatecap_client.job.engines import LocalModel
from support.outputs import FLAGS, METADATA, MINE, captions, edit


@pytest.mark.parametrize(
    ("source", "target"),
    [("out.csv", "xmp"), ("sidecar", "out.jsonl"), ("xmp", "metadata"), ("metadata", "sidecar")],
)
def test_another_format_gets_the_corrections_with_no_model(
    job, caption, add_photos, monkeypatch, source, target
):
    job(source)
    named = {"metadata": METADATA, "sidecar": "photos", "xmp": "photos/a.xmp"}.get(source, source)
    add_photos("new.jpg", seed=9)
    with monkeypatch.context() as patch:
        patch.setattr(LocalModel, "load", None)
        for name in ("a.jpg", "trip/b.jpg"):
            edit(source, name, MINE)
            run = caption("photos", "--from", named, *FLAGS[target], model=None)
            assert captions(target) == captions(source)
        assert "1 done, 3 skipped" in run.stderr
        assert "1 skipped: the other output has no caption" in run.stderr
        edit(target, "a.jpg", "newer")
        run = caption("photos", "--from", named, *FLAGS[target], model=None)
        assert "a.jpg: this output has another review" in run.stderr
    assert "1 done, 3 skipped" in caption("photos", *FLAGS[target]).stderr
    assert captions(target)["a.jpg"] == "newer"


def test_a_file_with_no_state_can_be_the_source(caption, add_photos):
    folder = add_photos("a.jpg", "b.jpg")
    Path("mine.csv").write_text(f'file_name;text\n./a.jpg;"{MINE}"\n')
    assert caption(folder, "--from", "mine.csv", model=None).stdout == f"a.jpg\t{MINE}\n"
    caption(folder, "--from", "mine.csv", "-o", "out.html", model=None)
    assert "dusk" in Path("out.html").read_text()
    assert not Path(".gatecap/mine.csv").exists()
