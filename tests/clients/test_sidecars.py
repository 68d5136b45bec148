"""Text and XMP files beside the photos. The user's own work is never lost."""

import json
import subprocess

import pytest
from PIL import Image

from support.outputs import MINE
from support.toy_bundle import make_toy_bundle

SIDECAR, XMP = ("-f", "sidecar"), ("-f", "xmp")
# Fields as attributes, a line break in one of them, and a vendor's nested structure.
MANAGERS_SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
    xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:ps="http://ns.adobe.com/photoshop/1.0/"
    xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/"
    xmp:Rating="4" ps:Instructions="one&#xA;two" ps:City="Zürich">
   <dc:subject><rdf:Bag><rdf:li>holiday</rdf:li><rdf:li>{keyword}</rdf:li></rdf:Bag></dc:subject>
   <crs:Look><rdf:Description crs:Name="Vivid"/></crs:Look>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>"""


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def exiftool(program):
    def run(path, *changes):
        if changes:
            subprocess.run([program("exiftool"), "-q", *changes, path], check=True)
        command = [program("exiftool"), "-json", "-XMP:all", "-warning", path]
        return json.loads(subprocess.check_output(command, text=True))[0]

    return run


def keywords(fields):
    subject = fields.get("Subject", [])
    return subject if isinstance(subject, list) else [subject]


def sure(record):
    return [found["label"] for found in record["objects"] if found["score"] >= 0.9]


def test_each_photo_gets_its_caption_after_the_trigger(caption, add_photos, odd_names, library):
    folder = add_photos(*odd_names)
    caption(folder, *SIDECAR, "--trigger", "sks")
    for photo in (folder / name for name in odd_names):
        assert photo.with_suffix(".txt").read_text() == f"sks, {library.caption(photo).text}\n"
    assert "9 skipped: already captioned" in caption(folder, *SIDECAR, "--trigger", "sks").stderr


def test_the_users_captions_stay_until_overwrite(caption, add_photos, library):
    folder = add_photos("theirs.jpg", "edited.jpg", "ours.jpg", "deleted.jpg")
    (folder / "theirs.txt").write_text("mine")
    assert "1 skipped: kept a sidecar" in caption(folder, *SIDECAR).stderr
    (folder / "edited.txt").write_text("mine")
    (folder / "deleted.txt").unlink()
    assert "0 done" in caption(folder, *SIDECAR).stderr
    assert (folder / "deleted.txt").read_text() == library.caption(
        folder / "deleted.jpg"
    ).text + "\n"

    def starts():
        return [(folder / f"{x}.txt").read_text()[:4] for x in ("theirs", "edited", "ours")]

    refused = caption(folder, *SIDECAR, "--trigger", "sks", expect=2)
    assert '--trigger was not set and is now "sks"' in refused.stderr
    caption(folder, *SIDECAR, "--trigger", "sks", "--restart")
    assert starts() == ["mine", "mine", "sks,"]
    caption(folder, *SIDECAR, "--trigger", "sks", "--overwrite")
    assert starts() == ["sks,"] * 3


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_photos_that_would_share_a_sidecar_both_keep_a_caption(caption, add_photos, library, flags):
    folder = add_photos("a.jpg", "a.png")
    jpg, png = (library.caption(folder / name).text + "\n" for name in ("a.jpg", "a.png"))
    assert jpg != png
    for _ in range(2):
        run = caption(folder, *SIDECAR, *flags)
        assert "a.png: two photos would share a sidecar (a.txt goes with a.jpg" in run.stderr
        assert [(folder / x).read_text() for x in ("a.txt", "a.png.txt")] == [jpg, png]
    (folder / "a.jpg").rename(folder / "b.jpg")
    caption(folder, *SIDECAR, *flags)
    assert [(folder / x).read_text() for x in ("b.txt", "a.txt")] == [jpg, png]


def test_a_photo_is_never_taken_for_a_sidecar(caption, add_photos):
    folder = add_photos("a.txt")
    before = (folder / "a.txt").read_bytes()
    caption(folder, *SIDECAR, "--overwrite")
    assert (folder / "a.txt").read_bytes() == before
    assert (folder / "a.txt.txt").exists()


def test_a_sidecar_that_cannot_be_written_fails_only_its_photo(caption, add_photos):
    folder = add_photos("a.jpg", "z.jpg")
    (folder / "a.jpg.txt").mkdir()
    run = caption(folder, *SIDECAR, "--keep-suffix", expect=1)
    assert "is in the way" in run.stderr
    assert (folder / "z.jpg.txt").exists()


@pytest.mark.parametrize("flags", [SIDECAR, XMP, (*XMP, "--keep-suffix")])
def test_the_longest_names_get_a_sidecar(caption, add_photos, flags):
    folder = add_photos(*(f"{'n' * length}.jpg" for length in (248, 249, 250, 251)))
    caption(folder, *flags)
    assert len(list(folder.glob("n*.[tx]??"))) == 4


@pytest.mark.parametrize("flags", [SIDECAR, XMP])
def test_a_sidecar_is_no_more_open_than_its_photo(caption, add_photos, flags):
    folder = add_photos("a.jpg", "b.jpg", "c.jpg")

    def modes():
        return [x.stat().st_mode & 0o777 for x in sorted(folder.glob("?.[tx]??"))]

    (folder / "a.jpg").chmod(0o600)
    (folder / "b.jpg").chmod(0o440)
    caption(folder, *flags)
    assert modes() == [0o600, 0o640, 0o644]
    (folder / "c.jpg").chmod(0o600)
    caption(folder, *flags)
    assert modes() == [0o600, 0o640, 0o600]


def test_a_long_name_does_not_hide_what_the_short_one_holds(caption, add_photos, exiftool):
    folder = add_photos("a.jpg")
    (folder / "a.xmp").write_text(owners := MANAGERS_SIDECAR.format(keyword="club"))
    caption(folder, *XMP, "--keep-suffix")
    fields = exiftool(folder / "a.jpg.xmp")
    assert (fields["Rating"], fields["City"], keywords(fields)[:2]) == (
        4,
        "Zürich",
        ["holiday", "club"],
    )
    assert fields["Description"]
    assert (folder / "a.xmp").read_text() == owners
    # darktable's reader needs space between the tags of a field.
    assert "><" not in (folder / "a.jpg.xmp").read_text().partition("<rdf:RDF")[2]


def test_a_corrected_description_takes_the_models_other_fields_with_it(
    caption, add_photos, exiftool
):
    folder = add_photos(*(f"{index}.jpg" for index in range(20)))
    caption(folder, *XMP)
    corrected, rejected, *_ = (x for x in folder.glob("*.xmp") if "dc:subject" in x.read_text())
    assert exiftool(corrected)["CaptionWriter"] == "gatecap (machine-written)"
    exiftool(corrected, "-overwrite_original", "-XMP-dc:Description=Gran,\nin 1998", "-Rating=5")
    exiftool(rejected, "-overwrite_original", "-XMP-dc:Description=")
    for _ in range(2):
        assert "warning" not in caption(folder, *XMP).stderr
        left = [exiftool(x) for x in (corrected, rejected)]
        assert [
            {k: v for k, v in x.items() if k not in ("SourceFile", "XMPToolkit") and v}
            for x in left
        ] == [
            {"Description": "Gran,\nin 1998", "AltTextAccessibility": "Gran, in 1998", "Rating": 5},
            {},
        ]
        assert "Subject" not in left[1]


def test_a_whole_sidecar_follows_its_photo_and_a_raw_file_keeps_its_own(caption, add_photos):
    folder = add_photos("a.jpg", "b.jpg")
    for name in "ab":
        (folder / f"{name}.xmp").write_text(MANAGERS_SIDECAR.format(keyword=f"own {name}"))
    (folder / "b.CR2").write_bytes(b"raw")
    caption(folder, *XMP)
    for name in "ab":
        (folder / f"{name}.jpg").rename(folder / f"new {name}.jpg")
    caption(folder, *XMP, "--exclude", "*.cr2")
    assert sorted(x.name for x in folder.glob("*.xmp")) == ["b.xmp", "new a.xmp", "new b.xmp"]
    assert all(f"own {name}" in (folder / f"new {name}.xmp").read_text() for name in "ab")


def test_a_converted_photo_keeps_the_users_sidecar(caption, add_photos):
    folder = add_photos("a.jpg")
    (folder / "a.txt").write_text(MINE)
    caption(folder, *SIDECAR)
    (folder / "a.jpg").unlink()
    caption(add_photos("a.png", seed=5), *SIDECAR)
    assert {x.name: x.read_text() for x in folder.glob("*.txt")} == {"a.txt": MINE}


@pytest.mark.parametrize(
    ("flags", "target"), [(SIDECAR, "b.txt"), (XMP, "b.xmp"), (("-o", "out.csv"), "out.csv")]
)
def test_a_dry_run_shows_the_work_and_changes_nothing(caption, add_photos, tmp_path, flags, target):
    for done, name in enumerate(("a.jpg", "b.jpg")):
        folder = add_photos(name, seed=done)
        before = snapshot(tmp_path)
        run = caption(folder, *flags, "--dry-run")
        assert snapshot(tmp_path) == before
        assert f"1 to caption, {done} skipped" in run.stderr
        caption(folder, *flags)
    assert "would caption b.jpg" in run.stdout
    assert [x.endswith(target) for x in run.stdout.splitlines() if "would write" in x] == [True]


def test_exiftool_reads_a_new_sidecar(caption, add_photos, library, exiftool):
    folder = add_photos("a.jpg")
    Image.new("RGB", (8, 8)).save(folder / "blank.png")
    before, expected = (folder / "a.jpg").read_bytes(), library.caption(folder / "a.jpg")
    caption(folder, *XMP)
    fields = exiftool(folder / "a.xmp")
    assert fields["Description"] == fields["AltTextAccessibility"] == expected.text
    assert keywords(fields) == sure(expected.to_dict())
    assert "Warning" not in fields
    assert (folder / "a.jpg").read_bytes() == before
    assert not (folder / "blank.xmp").exists()


@pytest.mark.parametrize(
    ("name", "encoding"), [("a.xmp", "utf-8"), ("a.jpg.xmp", "utf-8-sig"), ("a.XMP", "utf-16")]
)
def test_an_existing_sidecar_keeps_its_fields(
    caption, add_photos, library, exiftool, tmp_path, name, encoding
):
    folder = add_photos("a.jpg")
    expected, sidecar = library.caption(folder / "a.jpg"), folder / name
    theirs = expected.objects[0].label
    sidecar.write_text(MANAGERS_SIDECAR.format(keyword=theirs), encoding)
    sidecar.chmod(0o640)
    caption(folder, *XMP)
    fields = exiftool(sidecar)
    kept = {"Rating": 4, "Instructions": "one\ntwo", "City": "Zürich", "LookName": "Vivid"}
    assert fields.items() >= (kept | {"Description": expected.text}).items()
    assert keywords(fields) == list(dict.fromkeys(["holiday", theirs, *sure(expected.to_dict())]))
    assert sidecar.stat().st_mode & 0o777 == 0o640
    assert len(list(folder.glob("a.*"))) == 2

    other = make_toy_bundle(tmp_path / "other", seed=1)
    (record,) = caption(folder, "-f", "jsonl", model=other).records
    caption(folder, *XMP, "--restart", model=other)
    fields = exiftool(sidecar)
    assert fields.items() >= (kept | {"Description": record["text"]}).items()
    assert set(keywords(fields)) == {"holiday", theirs, *sure(record)}


def test_the_users_description_stays_until_overwrite(caption, add_photos, library, exiftool):
    folder = add_photos("a.jpg")
    text, sidecar = library.caption(folder / "a.jpg").text, folder / "a.xmp"
    exiftool(sidecar, "-XMP-dc:Description=Gran", "-XMP-dc:Description-de=Oma")
    assert "kept the sidecar's own description" in caption(folder, *XMP).stderr
    fields = exiftool(sidecar)
    assert (fields["Description"], fields["AltTextAccessibility"]) == ("Gran", text)
    caption(folder, *XMP, "--overwrite")
    fields = exiftool(sidecar)
    assert (fields["Description"], fields["Description-de"]) == (text, "Oma")


def test_keywords_that_the_user_removed_do_not_come_back(caption, add_photos, exiftool):
    folder = add_photos("a.jpg")
    caption(folder, *XMP)
    exiftool(folder / "a.xmp", "-XMP-dc:Subject=")
    caption(folder, *XMP)
    assert keywords(exiftool(folder / "a.xmp")) == []


@pytest.mark.parametrize(
    "content",
    [MANAGERS_SIDECAR[:300], "<html/>", f'<!DOCTYPE x [<!ENTITY e "e">]>{MANAGERS_SIDECAR}'],
    ids=["cut", "other XML", "doctype"],
)
def test_a_sidecar_that_is_not_xmp_is_left_alone(caption, add_photos, content):
    folder = add_photos("a.jpg")
    (folder / "a.xmp").write_text(content)
    assert "was left as it is" in caption(folder, *XMP, "--overwrite", expect=1).stderr
    assert (folder / "a.xmp").read_text() == content


def test_the_suffix_can_be_chosen(caption, add_photos, library):
    folder = add_photos("a.jpg", "b.jpg")
    (folder / "a.caption").write_text(MINE)
    caption(folder, "-f", "sidecar", "--suffix", ".caption")
    assert {path.name: path.read_text() for path in folder.glob("*.[ct]*")} == {
        "a.caption": MINE,
        "b.caption": library.caption(folder / "b.jpg").text + "\n",
    }
    for suffix in (".JPG", ".xmp", "/../x", "."):
        assert "cannot end" in caption(folder, "-f", "sidecar", "--suffix", suffix, expect=2).stderr
