"""What goes inside an XMP sidecar. ExifTool writes the photos' metadata and reads the result."""

import json
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gatecap import Caption, DetectedObject
from gatecap_client.outputs.formats.embedded import is_stock_text
from gatecap_client.outputs.formats.xmp import XmpSidecar
from support.pictures import picture

OBJECTS = (DetectedObject("bear", 0.97), DetectedObject("teddy bear", 0.7))
BEAR = Caption("a brown bear", (), OBJECTS, (), "model")
LISTS = ("Subject", "TagsList", "HierarchicalSubject")
GUIDE = Path(__file__).parents[2] / "docs/guides/photo-archive.md"


@pytest.fixture(scope="module")
def exiftool(program):
    """One process for all the tests, since ExifTool takes longer to start than to work."""
    command = [program("exiftool"), "-stay_open", "True", "-@", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as process:

        def run(*arguments):
            print(*arguments, "-execute", sep="\n", file=process.stdin, flush=True)
            return "".join(iter(process.stdout.readline, "{ready}\n"))

        yield run
        print("-stay_open\nFalse", file=process.stdin, flush=True)


class Archive:
    """One photo and its sidecar, with the history that a job would keep."""

    def __init__(self, photo, exiftool):
        self.photo, self.sidecar = photo, photo.with_name(f"{photo.name}.xmp")
        self.exiftool, self.ours = exiftool, []
        photo.parent.mkdir(exist_ok=True)
        picture(0).save(photo)

    def edit(self, path, *changes):
        assert "    1 image files" in self.exiftool("-overwrite_original", *changes, path)

    def read(self, path):
        fields = json.loads(self.exiftool("-json", "-sep", ";", "-all", "-warning", path))[0]
        assert "Warning" not in fields
        return fields

    def write(self, caption=BEAR, overwrite=False):
        format = XmpSidecar()
        existing = self.sidecar.read_bytes() if self.sidecar.exists() else None
        content = format.render(caption, self.photo, existing, self.ours, by_model=True)
        merged = format.merge(content, existing, self.ours, overwrite=overwrite)
        self.ours = [content]
        assert format.merge(content, merged, self.ours, overwrite=overwrite) == merged
        self.sidecar.write_bytes(merged)
        return self.read(self.sidecar)

    def in_immich(self):
        """The description and tags, by Immich's order of precedence."""
        fields = self.read(self.photo) | self.read(self.sidecar)
        tags = fields.get("TagsList") or fields.get("HierarchicalSubject") or fields.get("Keywords")
        return fields.get("ImageDescription") or fields.get("Description"), tags


@pytest.fixture
def archive(tmp_path, exiftool):
    return Archive(tmp_path / "photos/a.jpg", exiftool)


def test_what_the_detector_is_sure_of_goes_in_every_managers_list(archive):
    fields = archive.write()
    assert [fields[name] for name in LISTS] == ["bear"] * 3
    assert fields["Description"] == fields["AltTextAccessibility"] == BEAR.text
    assert "ImageDescription" not in fields
    assert archive.in_immich() == (BEAR.text, "bear")


def test_a_warned_caption_is_marked_in_alt_text_until_a_better_one_comes(archive):
    fields = archive.write(replace(BEAR, text="a cat", warnings=("a guess",)))
    assert (fields["Description"], fields["AltTextAccessibility"]) == ("a cat", "Uncertain: a cat")
    assert archive.write()["AltTextAccessibility"] == BEAR.text


@pytest.mark.parametrize(
    ("suffix", "description", "keywords"),
    [
        *(
            (x, "XMP-dc:Description", "XMP-dc:Subject")
            for x in ("jpg", "png", "tif", "gif", "avif")
        ),
        ("jpg", "IPTC:Caption-Abstract", "IPTC:Keywords"),
        ("tif", "IPTC:Caption-Abstract", "IPTC:Keywords"),
        ("jpg", "EXIF:ImageDescription", "EXIF:XPKeywords"),
        ("png", "EXIF:ImageDescription", "XMP-digiKam:TagsList"),
        ("jpg", "XMP-tiff:ImageDescription", "XMP-lr:HierarchicalSubject"),
    ],
)
def test_what_is_inside_the_photo_is_carried(tmp_path, exiftool, suffix, description, keywords):
    archive = Archive(tmp_path / f"a.{suffix}", exiftool)
    archive.edit(archive.photo, f"-{description}=Café & <final> – 1998", f"-{keywords}=Zoë")
    fields = archive.write()
    assert fields["Description"] == "Café & <final> – 1998"
    assert [fields[name] for name in LISTS] == ["Zoë;bear"] * 3
    assert archive.in_immich() == ("Café & <final> – 1998", "Zoë;bear")
    assert "inside the photo" in XmpSidecar().remark(None, archive.ours)


def test_languages_alt_text_and_hierarchies_are_carried_into_a_managers_sidecar(archive):
    archive.edit(archive.sidecar, "-Rating=4")
    texts = ("-XMP-dc:Description=Gran", "-XMP-dc:Description-de=Oma", "-AltTextAccessibility=Her")
    tags = ("-XMP-lr:HierarchicalSubject=Animals|Bear", "-Subject=Bear", "-IPTC:Keywords=club")
    archive.edit(archive.photo, *texts, *tags)
    fields = archive.write()
    names = ("Rating", "Description", "Description-de", "AltTextAccessibility")
    assert [fields[name] for name in names] == [4, "Gran", "Oma", "Her"]
    assert [fields[name] for name in LISTS] == [
        "Bear;club",
        "club;Animals/Bear",
        "club;Animals|Bear",
    ]


def test_a_managers_lists_are_added_to_and_a_keyword_dropped_there_stays_out(archive):
    archive.edit(archive.photo, "-Subject=dropped")
    lists = ("-Subject=Alaska", "-TagsList=Places/Alaska", "-HierarchicalSubject=Places|Alaska")
    archive.edit(archive.sidecar, *lists)
    fields = archive.write()
    assert [fields[x] for x in LISTS] == ["Alaska;bear", "Places/Alaska;bear", "Places|Alaska;bear"]
    fields = archive.write(replace(BEAR, objects=()))
    assert [fields[x] for x in LISTS] == ["Alaska", "Places/Alaska", "Places|Alaska"]


def test_a_carried_keyword_that_is_deleted_from_the_sidecar_stays_out(archive):
    archive.edit(archive.photo, "-Subject=club")
    archive.write()
    archive.edit(archive.sidecar, "-TagsList-=club")
    archive.ours.append(XmpSidecar().as_ours(archive.sidecar.read_bytes()))
    assert archive.write()["TagsList"] == "bear"


def test_a_later_edit_inside_the_photo_is_not_hidden(archive):
    archive.write()
    for text, keyword, tags in (("One", "club", "bear;club"), ("Two", "final", "bear;club;final")):
        archive.edit(archive.photo, f"-XMP-dc:Description={text}", f"-Subject+={keyword}")
        archive.write()
        assert archive.in_immich() == (text, tags)
    archive.edit(archive.sidecar, "-XMP-dc:Description=Three")
    assert archive.write()["Description"] == "Three"


def test_a_sidecar_of_the_first_release_stops_hiding_the_photos_fields(archive):
    archive.edit(archive.photo, "-XMP-dc:Description=Gran", "-Subject=club")
    archive.edit(archive.sidecar, "-XMP-dc:Description=a cat", "-Subject=cat")
    archive.ours.append(b'{"text": ["a cat"], "keywords": ["cat"]}\n')
    fields = archive.write()
    assert (fields["Description"], fields["Subject"]) == ("Gran", "club;bear")


@pytest.mark.parametrize("stock", ["OLYMPUS DIGITAL CAMERA", "SONY DSC", "DCIM\\100GOPRO"])
def test_a_cameras_stock_text_counts_as_empty(archive, stock):
    archive.edit(archive.photo, f"-EXIF:ImageDescription={stock}")
    archive.edit(archive.sidecar, f"-XMP-dc:Description={stock}")
    assert XmpSidecar().remark(archive.sidecar.read_bytes(), []) is None
    for caption in (BEAR, replace(BEAR, text="a cat")):
        assert archive.write(caption)["Description"] == archive.in_immich()[0] == caption.text


@pytest.mark.parametrize("text", ["My first digital camera", "Sony", "Mon", "Dave", "🐻", "1998"])
def test_a_persons_text_is_not_taken_for_a_cameras(text):
    assert not is_stock_text(text)


def test_overwrite_shows_the_caption_and_leaves_the_photo(archive):
    archive.edit(archive.photo, "-EXIF:ImageDescription=Gran")
    before = archive.photo.read_bytes()
    assert archive.write(overwrite=True)["Description"] == archive.in_immich()[0] == BEAR.text
    assert archive.photo.read_bytes() == before


@pytest.mark.parametrize("damage", [b"<x:xmpmeta><a></x:xmpmeta>", b""], ids=["packet", "photo"])
def test_damaged_metadata_is_passed_over(archive, damage):
    archive.photo.write_bytes(damage and archive.photo.read_bytes() + damage)
    assert archive.write()["Description"] == BEAR.text


def guides_line(program):
    lines = GUIDE.read_text().replace("\\\n", "").splitlines()
    (line,) = (x for x in lines if x.startswith(f"{program} "))
    return shlex.split(line)


def test_the_guides_lines_give_each_photo_its_own_caption(caption, exiftool, library, tmp_path):
    photos = [tmp_path / "photos" / name for name in ("a.jpg", "a.png", "a.tif")]
    photos[0].parent.mkdir()
    for seed, photo in enumerate(photos):
        picture(seed).save(photo)
    caption(*guides_line("gatecap")[2:], "--exclude", "*.tif")
    subprocess.run(guides_line("exiftool"), check=True, capture_output=True)
    jpg, png, tif = json.loads(exiftool("-json", "-Description", "-CaptionWriter", *photos))
    assert [x["Description"] for x in (jpg, png)] == [library.caption(x).text for x in photos[:2]]
    assert jpg["Description"] != png["Description"]
    assert ("machine" in jpg["CaptionWriter"], "Description" in tif) == (True, False)


def test_the_guides_line_for_lightroom_embeds_the_fields_and_loses_none(exiftool, tmp_path):
    fresh, described = (Archive(tmp_path / f"photos/{x}.jpg", exiftool) for x in "ab")
    described.edit(described.photo, "-XMP-dc:Description=Gran", "-Subject=club", "-Rating=4")
    fresh.write()
    described.write()
    # The owner goes on working in Lightroom after the sidecars are written.
    described.edit(described.photo, "-XMP-dc:Description=Gran in 1998", "-Subject+=final")
    line = guides_line("exiftool")
    for _ in range(2):
        subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
    fields = fresh.read(fresh.photo)
    assert (fields["Description"], fields["Subject"]) == (BEAR.text, "bear")
    fields = described.read(described.photo)
    assert (fields["Description"], fields["Rating"]) == ("Gran in 1998", 4)
    assert sorted(fields["Subject"].split(";")) == ["bear", "club", "final"]
    assert fields["AltTextAccessibility"] == BEAR.text
    # What gatecap put there is still gatecap's.
    for name in ("cat", "dog"):
        fields = fresh.write(replace(BEAR, text=f"a {name}", objects=(DetectedObject(name, 0.9),)))
        assert (fields["Description"], fields["Subject"]) == (f"a {name}", name)
