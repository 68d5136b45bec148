"""A damaged cache is built again, a sound one never is, and an unwritable one is named."""

import errno
import os
import sys
import time
from pathlib import Path

import pytest

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import prepare_encoder
from gatecap.files import write_text

FORMAT_1 = Path(__file__).parents[1] / "frozen/format-1"


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """A slim one, so that both of its encoder's files are built in the cache."""
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path))
    monkeypatch.setenv("GATECAP_ENCODER_DIR", str(FORMAT_1 / "siglip"))
    return Bundle.open(FORMAT_1 / "slim-bundle")


def zeroed(data):
    middle = len(data) // 2
    return data[:middle] + bytes(4096) + data[middle + 4096 :]


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_damage_is_found_though_the_file_keeps_its_date(bundle, precision, caplog):
    path = prepare_encoder(bundle, precision).path
    sound, status = path.read_bytes(), path.stat()
    for damaged in (zeroed(sound), sound[:-9], b""):
        path.write_bytes(damaged)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        caplog.clear()
        assert prepare_encoder(bundle, precision).path.read_bytes() == sound
        assert f"{path} is damaged" in caplog.text


def test_a_file_with_no_checksum_is_built_again(bundle):
    path = prepare_encoder(bundle).path
    sound = path.read_bytes()
    path.with_suffix(".xxh3").unlink()
    path.write_bytes(zeroed(sound))
    assert prepare_encoder(bundle).path.read_bytes() == sound


def test_sound_files_are_kept_whatever_happens_to_their_verdicts(bundle):
    path = prepare_encoder(bundle).path
    built = {file: file.stat().st_ino for file in path.parent.glob("*.onnx")}
    for content in (b"{", bytes(16), b"[]"):
        for verdict in path.parent.glob("*.json"):
            verdict.write_bytes(content)
        assert prepare_encoder(bundle).path == path
        prepare_encoder(bundle, "fp32")
        assert {file: file.stat().st_ino for file in path.parent.glob("*.onnx")} == built


def test_a_new_int8_recipe_is_built_without_another_download(bundle, monkeypatch):
    earlier = prepare_encoder(bundle).path
    monkeypatch.setattr("gatecap.encoder.cache._INT8_RECIPE", 99)
    monkeypatch.setenv("GATECAP_ENCODER_DIR", str(earlier.parent))  # which has no weights
    path = prepare_encoder(bundle).path
    assert path != earlier
    assert path.exists()


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_cache_that_cannot_be_written_is_named(bundle, tmp_path, monkeypatch, number):
    def refuse(_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", refuse)
    cause = os.strerror(number).lower()
    with pytest.raises(SetupError, match=f"the cache in {tmp_path}.*{cause}.*GATECAP_CACHE"):
        prepare_encoder(bundle)
    assert not [*tmp_path.rglob("*.onnx"), *tmp_path.rglob("*.part")]


@pytest.mark.parametrize("moments", [2, 99])
def test_on_windows_an_open_file_is_waited_for_and_then_named(tmp_path, monkeypatch, moments):
    (path := tmp_path / "out.csv").write_text("old")
    pauses, replace = [], Path.replace

    def like_windows(source, target):
        if len(pauses) < moments:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(Path, "replace", like_windows)
    if moments == 2:
        write_text(path, "new")
    else:
        with pytest.raises(PermissionError, match="open in another program"):
            write_text(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new" if moments == 2 else "old"]
