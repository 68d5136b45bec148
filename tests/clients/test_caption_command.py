"""The command's flags, messages and exit status, and how it looks in a terminal."""

import contextlib
import csv
import os
import pty
import re
import subprocess
import sys
import threading

import httpx
import numpy as np
import pytest

from gatecap import ImageError, Limits, Options
from gatecap.bundle.manifest import Preprocessing
from gatecap.images import read_pixels
from gatecap_client.job.engines import LocalModel, Remote, Task, threaded
from gatecap_client.results import Photo
from support.commands import GATECAP, gatecap
from support.gateway import running_gateway
from support.pictures import picture


def test_records_are_the_librarys(caption, add_photos, library):
    folder = add_photos("a.jpg", "trip/b.png")
    assert caption(folder, "-f", "jsonl").records == [
        {"file_name": name, **library.caption(folder / name).to_dict()}
        for name in ("a.jpg", "trip/b.png")
    ]


def test_decoding_options_reach_the_model(caption, add_photos, library):
    photo = add_photos("a.jpg") / "a.jpg"
    flags = ["--max-words", 6, "--no-unique", "--prefix", "the red", "--beam-width", 3]
    run = caption(photo, *flags, "--ban", "cat, hot dog", "--ban", "bear", "-f", "jsonl")
    options = Options(
        max_words=6, unique=False, prefix="the red", beam_width=3, banned=["cat", "hot dog", "bear"]
    )
    assert run.records[0]["words"] == library.caption(photo, options).to_dict()["words"]


def test_a_bad_file_is_reported_and_the_job_goes_on(add_photos, toy_bundle, library):
    folder = add_photos("a.jpg", "c.jpg")
    (folder / "b.jpg").touch()
    (folder / "notes.txt").write_text("BMW")
    done = gatecap("caption", folder, "--model", toy_bundle, "--precision", "fp32", expect=1)
    assert done.stdout == "".join(
        f"{name}\t{library.caption(folder / name).text}\n" for name in ("a.jpg", "c.jpg")
    )
    assert re.fullmatch(
        "b.jpg: the file is empty\n2 done, 0 skipped, 1 failed in .*\n"
        r"  1 failed: the file is empty\n  1 passed over: not an image \(.txt\)\n",
        done.stderr,
    )


@pytest.mark.parametrize("flag", ["--max-bytes", "--max-pixels"])
def test_a_limit_names_its_flag(caption, add_photos, flag):
    run = caption(add_photos("a.jpg", "b.jpg"), flag, 100, "-f", "jsonl", expect=1)
    assert flag in run.records[0]["error"]
    assert "2 failed: the image is over the limit of 100" in run.stderr


def test_a_local_job_reads_a_scan_past_the_gateways_limit(caption, tmp_path):
    picture().save(scan := tmp_path / "scan.tif")
    os.truncate(scan, 600 * 2**20)
    assert caption(scan, "-f", "jsonl").records[0]["words"]
    assert "--max-memory" in caption(scan, "--max-memory", 1000, expect=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["phtoos"], "phtoos: there is no such file or folder"),
        (["empty"], "there are no photos in empty"),
        (["photos", "--prefix", "zebra", "--ban", "zebra"], '"zebra", which is also banned'),
        (["photos", "--server", "localhost:1"], "--model does not go with --server"),
        (["photos", "--tls"], "--tls is for --server"),
        (["photos", "--trigger", "x"], "--trigger is for --format sidecar"),
        (["photos", "-f", "xmp", "-o", "x"], "takes no --output"),
        (["photos", "-o", "empty"], "empty is a folder"),
        (["photos", "-o", "photos/a.jpg/x"], "cannot write photos/a.jpg/x: not a directory"),
        (["photos", "-o", "/dev/full"], "cannot write /dev/full: no space left"),
    ],
)
def test_bad_usage(caption, add_photos, tmp_path, arguments, message):
    add_photos("a.jpg")
    (tmp_path / "empty").mkdir()
    assert message in caption(*arguments, expect=2).stderr


def test_a_terminal_gets_a_bar_and_words_shaded_by_gate(add_photos, toy_bundle, library):
    folder = add_photos("a\x1b]0;[red].jpg")
    screen, terminal = pty.openpty()
    command = [GATECAP, "caption", folder, "--model", toy_bundle, "--precision", "fp32"]
    env = {"TERM": "xterm", "COLORTERM": "truecolor", "HOME": str(folder)}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        shown = ""
        with contextlib.suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
            while chunk := file.read(65536):
                shown += chunk.decode(errors="replace")
    assert "Captioning" in shown
    assert r"a\x1b]0;[red].jpg" in shown
    line = next(line for line in shown.split("\n") if ".jpg" in line)
    reds = [int(red) for red in re.findall(r"38;2;(\d+);", line)]
    words = library.caption(next(folder.glob("*.jpg"))).words
    assert reds == [round(128 - 78 * word.gate) for word in words]


def test_a_closed_pipe_ends_the_job_quietly(add_photos, toy_bundle):
    command = [GATECAP, "caption", add_photos("a.jpg"), "--model", toy_bundle, "--precision=fp32"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_heavy_packages_wait_until_they_are_needed():
    script = "import sys, gatecap_client.commands.caption; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"grpc", "lxml", "onnx", "pillow_heif", "ray", "torch"} & set(loaded)


def test_photos_overlap_and_few_are_read_ahead(add_photos, library):
    path, together, taken = add_photos("a.jpg") / "a.jpg", threading.Barrier(2, timeout=60), []

    def in_pairs(image, options):
        together.wait()
        return library.caption(image, options)

    photos = (taken.append(index) or Photo(path, str(index)) for index in range(40))
    engine = threaded(lambda: Remote(in_pairs), Task(options=Options(), limits=Limits()), workers=2)
    for index, result in enumerate(engine(photos)):
        assert result.photo.name == str(index)
        assert len(taken) <= index + 8


def test_photos_share_decoder_steps_and_each_gets_its_own_result(
    add_photos, toy_bundle, library, monkeypatch
):
    folder = add_photos(*(f"{index:02}.jpg" for index in range(40)))
    (folder / "07.jpg").write_text("not a photo")
    model = LocalModel(folder=toy_bundle, precision="fp32", threads=1).load(Limits())
    step, rows = model.backend.step, []
    model.backend.step = lambda token, *rest: rows.append(len(token)) or step(token, *rest)
    monkeypatch.setattr("gatecap_client.job.engines._MAX_BATCH_SECONDS", 600)

    paths = sorted(folder.iterdir())
    task = Task(options=Options(), limits=Limits())
    engine = threaded(lambda: model, task, workers=2, batched=True)
    results = list(engine(Photo(path, path.name) for path in paths))
    assert (rows[0], max(rows)) == (1, 31)  # The first waits for no other.
    assert "not an image" in results.pop(7).error
    for result in results:
        assert result.caption == library.caption(result.photo.path)
    assert [result.photo.path for result in results] == paths[:7] + paths[8:]


def test_the_sample_files_give_their_expected_results_everywhere(
    caption, shared, library, toy_bundle
):
    folder = shared / "inputs"
    with (folder / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    local = caption(folder, "-f", "jsonl", expect=1).records
    records = {record.pop("file_name"): record for record in map(dict, local)}
    assert set(records) == {row["file"] for row in rows if row["expected"] != "ignored"}

    for name, expected, reference in (row.values() for row in rows):
        if expected in ("error", "ignored"):
            with pytest.raises(ImageError, match=r"cut short|empty|not an image") as raised:
                library.caption(folder / name)
            assert expected == "ignored" or str(raised.value).endswith(records[name]["error"])
            continue
        assert records[name] == library.caption(folder / name).to_dict()
        assert ("flat colour" in str(records[name]["warnings"])) == (expected == "blank"), name
        assert bool(records[name]["text"]) != (expected == "blank"), name
        if reference:
            one, other = (read_pixels(folder / x, Preprocessing(224)) for x in (name, reference))
            difference = np.abs(one.astype(int) - other).mean()
            assert difference == 0 if expected == "same" else difference < 3, name

    with running_gateway(toy_bundle, "--precision", "fp32") as gateway, httpx.Client() as http:
        remote = caption(folder, "-f", "jsonl", "--server", gateway.grpc, model=None, expect=1)
        assert remote.records == local
        for name, record in records.items():
            body = (folder / name).read_bytes()
            reply = http.post(f"{gateway.http}/v1/caption", content=body, timeout=120)
            assert reply.is_success == ("error" not in record), name
            if reply.is_success:
                assert reply.json().items() >= record.items()
