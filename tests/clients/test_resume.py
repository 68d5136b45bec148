"""However a job ends, running it again gives each photo exactly once."""

import json
import os
import re
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from gatecap import Captioner
from gatecap.bundle.folder import Bundle
from support.commands import GATECAP, gatecap
from support.gateway import running_gateway, wait_until
from support.toy_bundle import make_toy_bundle

OUT = Path("out.jsonl")
NAMES = [f"{index:03}.jpg" for index in range(60)]


def written(path=OUT):
    return [json.loads(line) for line in untagged(path).splitlines()]


def untagged(path):
    return re.sub(r', "gatecap_id": "[^"]*"|"p[0-9a-f]{8}-\d+"', "", Path(path).read_text())


def lines_written():
    return OUT.read_bytes().count(b"\n") if OUT.exists() else 0


@pytest.fixture
def local(toy_bundle):
    return ["--model", toy_bundle, "--precision", "fp32"]


@pytest.fixture
def listing(add_photos):
    add_photos(*NAMES)
    return "".join(f"photos/{name}\n" for name in NAMES)


@contextmanager
def half_done(listing, *flags, until=lambda: lines_written() > 0):
    """A job that has half of its list and waits for the rest, so that nothing is a race."""
    command = [GATECAP, "caption", "-", *map(str, flags), "--workers", "2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        try:
            job.stdin.write(listing[: len(listing) // 2])
            job.stdin.flush()
            wait_until(until, "the first captions")
            yield job
        finally:
            job.kill()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_after_a_signal(caption, listing, local, stop):
    with half_done(listing, *local, "-o", OUT) as job:
        assert "another gatecap job" in caption("-", "-o", OUT, input=listing, expect=2).stderr
        job.send_signal(stop)
        assert job.wait() == {signal.SIGKILL: -9, signal.SIGINT: 130}[stop]
    before = lines_written()
    run = caption("-", "-o", OUT, input=listing)
    assert len(NAMES) - int(run.stderr.split()[0]) >= before > 0
    assert written() == caption("-", "-f", "jsonl", input=listing).records


def test_sidecars_after_a_kill(caption, listing, local, library):
    with half_done(listing, *local, "-f", "sidecar", until=Path("photos/005.txt").exists):
        assert "another" in caption("-", "-f", "sidecar", input=listing, expect=2).stderr
    assert "kept" not in caption("-", "-f", "sidecar", input=listing).stderr
    for photo in map(Path, listing.split()):
        assert photo.with_suffix(".txt").read_text() == library.caption(photo).text + "\n"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.txt", "photos/metadata.jsonl"])
def test_after_a_torn_line(caption, add_photos, name):
    output, folder = Path(name), add_photos("a.jpg", "é.jpg", "c.jpg")
    flags = ["-f", "metadata"] if "metadata" in name else ["-o", output]
    caption(folder, *flags)
    whole = output.read_bytes()
    cuts = [
        whole[:end] for end in (0, 2, whole.index(b"c.jpg") + 2, whole.index("é".encode()) + 1, -1)
    ]
    for torn in (*cuts, whole[:-9] + bytes(50), whole + b'{"file_name": "d.j'):
        output.write_bytes(torn)
        assert "0 done, 3 skipped" in caption(folder, *flags).stderr
        assert output.read_bytes() == whole


@pytest.mark.parametrize("name", ["out.jsonl", "out.json"])
def test_after_a_full_disk(caption, listing, local, name):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    stopped = gatecap("caption", "photos", *local, "-o", name, expect=2, preexec_fn=small_disk)
    assert f"cannot write {name}" in stopped.stderr
    assert "The same command goes on from here" in stopped.stderr
    assert "already captioned" in caption("photos", "-o", name).stderr
    caption("photos", "-o", f"fresh-{name}")
    assert Path(name).read_bytes() == Path(f"fresh-{name}").read_bytes()


def test_after_a_server_outage(caption, listing, toy_bundle):
    def remote(gateway):
        return ["--server", gateway.grpc, "--api-key", "secret", "--retries", 0, "-o", OUT]

    flags = ["--precision", "fp32", "--api-key", "secret"]
    with (
        running_gateway(toy_bundle, *flags) as gateway,
        half_done(listing, *remote(gateway)) as job,
    ):
        gateway.process.kill()
        gateway.process.wait()
        _, stderr = job.communicate(listing)
        assert job.returncode == 2
        assert "cannot reach the gateway" in stderr
    assert 0 < lines_written() < len(NAMES)
    with running_gateway(toy_bundle, *flags) as gateway:
        caption("-", *remote(gateway), input=listing, model=None)
    assert written() == caption("-", "-f", "jsonl", input=listing).records


def started_by(job, title):
    found = set()
    for process in psutil.Process(job.pid).children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.add(process)
    return found


def test_a_ray_worker_killed_midway(caption, add_photos, local, odd_names):
    folder = add_photos("a.jpg", *odd_names)
    for index in range(1000):
        os.link(folder / "a.jpg", folder / f"b{index}.jpg")
    (folder / "empty.jpg").touch()
    command = [GATECAP, "caption", folder, *local, "-o", OUT, "--ray", "local", "--workers", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        try:
            wait_until(lambda: lines_written() or job.poll() is not None, "Ray", timeout=400)
            job.send_signal(signal.SIGSTOP)  # so that it cannot finish first
            assert not started_by(job, "dashboard.py")
            (worker,) = started_by(job, "CaptionWorker")
            worker.kill()
            job.send_signal(signal.SIGCONT)
            wait_until(lambda: started_by(job, "CaptionWorker") - {worker}, "a new worker", 400)
            stdout, stderr = job.communicate()
        finally:
            job.kill()
    assert (job.returncode, stdout) == (1, b""), stderr
    expected = caption(folder, "-f", "jsonl", expect=1).records
    assert sorted(map(json.dumps, written())) == sorted(map(json.dumps, expected))


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.json", "out.html"])
def test_new_changed_and_mended_photos_are_taken_up(caption, add_photos, name):
    folder = add_photos("same.jpg", "changed.jpg")
    (folder / "mended.jpg").touch()
    (folder / "removed.jpg").touch()
    for _ in range(2):
        caption(folder, "-o", name, expect=1)
    add_photos("changed.jpg", "mended.jpg", "new.jpg", seed=5)
    (folder / "removed.jpg").unlink()
    assert "3 done, 1 skipped" in caption(folder, "-o", name).stderr
    caption(folder, "-o", f"fresh-{name}")
    resumed, fresh = (untagged(x).replace(",\n", "\n") for x in (name, f"fresh-{name}"))
    assert sorted(resumed.splitlines()) == sorted(fresh.splitlines())


def test_a_caption_outlives_its_photo_and_a_move(caption, add_photos):
    folder = add_photos("a.jpg", "b.jpg")
    caption(folder, "-o", folder / OUT)
    (folder / "a.jpg").unlink()
    moved = folder.rename("moved")
    assert "0 done, 1 skipped" in caption(moved, "-o", moved / OUT).stderr
    assert len(written(moved / OUT)) == 2


@pytest.mark.parametrize("consent", ["--restart", "--overwrite"])
def test_other_settings_are_never_mixed_in(caption, add_photos, tmp_path, consent):
    add_photos("a.jpg", "../others/a.jpg")
    caption("photos", "-o", OUT)
    before, other = OUT.read_bytes(), make_toy_bundle(tmp_path / "other", seed=1)
    for arguments, message in [
        (["photos", "--max-words", 3], "--max-words was not set and is now 3"),
        (["photos", "--detail", "short"], '--detail was not set and is now "short"'),
        (["photos", "-f", "csv"], '--format was "jsonl"'),
        (["photos", "--model", other], 'the model was "toy@'),
        (["others"], 'folder was "photos" and is now "others"'),
    ]:
        assert message in caption(*arguments, "-o", OUT, expect=2).stderr
        assert OUT.read_bytes() == before
    caption("photos", "-o", OUT, consent, model=other)
    assert written() == caption("photos", "-f", "jsonl", model=other).records


def test_deleting_the_output_frees_its_name(caption, add_photos):
    caption(add_photos("a.jpg"), "-o", OUT)
    OUT.unlink()
    caption("photos", "-o", OUT, "--max-words", 1)
    assert [len(record["words"]) for record in written()] == [1]


def test_a_file_of_the_users_is_replaced_only_if_asked(caption, add_photos):
    add_photos("a.jpg")
    OUT.write_text("my notes")
    assert "--overwrite" in caption("photos", "-o", OUT, "--restart", expect=2).stderr
    assert (OUT.read_text(), Path(".gatecap").exists()) == ("my notes", False)
    caption("photos", "-o", OUT, "--overwrite")
    assert len(written()) == 1


def test_a_newer_state_is_refused(caption, add_photos):
    caption(add_photos("a.jpg"), "-o", OUT)
    with closing(sqlite3.connect(Path(".gatecap", OUT, "state.sqlite"))) as database:
        database.execute("PRAGMA user_version = 99")
    assert "Upgrade gatecap" in caption("photos", "-o", OUT, expect=2).stderr


@pytest.fixture
def release(monkeypatch, tmp_path, toy_bundle):
    """Makes one of two toy models the default, as installing a release does."""
    models = [toy_bundle, make_toy_bundle(tmp_path / "next", seed=1)]

    def install(index):
        monkeypatch.setattr("gatecap.bundle.folder.DEFAULT_BUNDLE", models[index])
        return Bundle.open().manifest.model_id

    return install


def test_a_job_goes_on_under_the_next_default_model(caption, add_photos, release, caplog):
    caplog.set_level("INFO")
    ids, flags = [], ["photos", "-o", OUT, "--precision", "fp32"]
    for index, name in enumerate(["a.jpg", "b.jpg"]):
        ids.append(release(index))
        add_photos(name, seed=index)
        if index:
            named = caption(*flags, model=Bundle.open().folder, expect=2)
            assert f'the model was "{ids[0]}" and is now "{ids[1]}"' in named.stderr
        assert f"1 done, {index} skipped" in caption(*flags, model=None).stderr
    assert [record["model"] for record in written()] == ids
    assert f"was {ids[0]} and is now {ids[1]}" in caplog.text


def test_the_default_is_not_mixed_into_a_named_models_job(caption, add_photos, release):
    caption(add_photos("a.jpg"), "-o", OUT)
    release(1)
    run = caption("photos", "-o", OUT, "--precision", "fp32", model=None, expect=2)
    assert "the model was" in run.stderr


@pytest.mark.parametrize("serves_the_default", [True, False])
def test_a_gateway_may_move_on_only_to_a_default_model(
    caption, add_photos, release, monkeypatch, tmp_path, serves_the_default
):
    """The state is as version 1 left it: with an id, and no word of how the model was chosen."""
    caption(add_photos("a.jpg"), "-o", OUT)
    with closing(sqlite3.connect(Path(".gatecap", OUT, "state.sqlite"))) as database, database:
        database.execute("DELETE FROM facts WHERE key = 'options'")
        database.execute(
            "UPDATE facts SET value = replace(replace(value, ?, 'default@304723'), 'fp32', 'auto') "
            "WHERE key = 'settings'",
            [written()[0]["model"]],
        )
    release(int(serves_the_default))
    served = Captioner.load(tmp_path / "next", precision="fp32")
    served.close = lambda: None
    monkeypatch.setattr("gatecap_client.remote.client.Client", lambda *_, **__: served)
    add_photos("b.jpg", seed=1)
    status = 0 if serves_the_default else 2
    caption("photos", "-o", OUT, "--server", "gateway", "--workers", 1, model=None, expect=status)
    assert len(written()) == 1 + serves_the_default


def test_an_output_on_another_drive(caption, add_photos, monkeypatch):
    def relpath(path, start):
        if not Path(path).absolute().is_relative_to(start) or Path(path).is_dir():
            raise ValueError("path is on mount 'E:', start on mount 'C:'")
        return Path(path).absolute().relative_to(start)

    folder = add_photos("a.jpg")
    monkeypatch.setattr(os.path, "relpath", relpath)
    caption(folder, "-o", OUT)
    assert "0 done, 1 skipped" in caption(folder, "-o", OUT).stderr
    assert written()[0]["file_name"] == "a.jpg"


@pytest.mark.parametrize("flags", [("-o", OUT), ("-f", "sidecar")])
def test_a_killed_jobs_drafts_are_removed(caption, add_photos, flags):
    folder = add_photos("trip/a.jpg")
    names = [".gatecap-0123456789ab.tmp", ".gatecap-notes.tmp", ".gatecap-ba9876543210.tmp"]
    left, users, in_use = (folder / "trip" / name for name in names)
    for path, modified in ((left, 0), (users, 0), (in_use, time.time() + 600)):
        path.touch()
        os.utime(path, (modified, modified))
    caption(folder, *flags, "--dry-run")
    assert left.exists()
    caption(folder, *flags)
    assert [path.exists() for path in (left, users, in_use)] == [False, True, True]
