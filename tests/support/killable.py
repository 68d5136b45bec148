"""A job, or a correction on the review page, in a process that gets SIGKILL at a chosen moment.

Each "photo" is a file that holds its own caption, so a caption shows which photo it belongs to.
"""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from typer.testing import CliRunner

from gatecap import Caption, Word
from gatecap.bundle.folder import Bundle
from gatecap.images.limits import read_whole
from gatecap_client.commands.caption import app
from gatecap_client.job.engines import LocalModel, Remote
from gatecap_client.job.state import State
from gatecap_client.outputs import file
from gatecap_client.outputs.jobs import Job
from gatecap_client.results import Review
from gatecap_client.review.captions import Captions, Change

SAVED = Path("saved")  # the last correction that the page took
REFUSAL = Path("refusal")  # why a job changed nothing

# Forked from one process that has done the imports, each starts in milliseconds.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "gatecap_client.commands.caption",
        "gatecap_client.outputs.formats.xmp",
        "gatecap_client.review.captions",
        "chardet",
        "typer.testing",
        "pydantic.type_adapter",
    ]
)


def killed_at(moment, work, *arguments) -> bool:
    """Whether `work` got as far as its `moment`th commit, rename or opening of a file to write."""
    process = _CONTEXT.Process(target=_child, args=(Path.cwd(), moment, work, arguments))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def caption(arm, model, version, *flags):
    def read(image, options):
        text = f"{read_whole(image).decode()} {version}".strip()
        words = tuple(Word(word, 1.0, 1.0, False) for word in text.split())
        return Caption(text, words, (), (), model_id)

    model_id = Bundle.open(model).manifest.model_id
    LocalModel.load = lambda *_: Remote(read)
    arm()
    flags = flags if "--from" in flags else ("--model", str(model), *flags)
    try:
        done = CliRunner().invoke(app, ["photos", *flags], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
    except file.EditError as error:
        REFUSAL.write_text(str(error))


def correct(arm, output, search, text):
    """The page says "saved" after the commit, so it is killed only from then on."""
    with suppress(file.EditError), Job.find(Path(output)).open() as job:
        job.read_edits()
        captions = Captions(job)
        entries = map(captions.get, captions.order())
        entry = next((x for x in entries if search in (x.name, *x.text.split())), None)
        if not entry or not job.can_write(entry):
            return  # The photo has moved, and no run has found it yet.
        review = Review("corrected", text, "page")
        change = Change(entry.id, entry.name, captions.models_text(entry), entry.review, review)
        assert not captions.apply([change])
        job.state.commit()
        SAVED.write_text(text)
        arm()
        job.flush()


def _child(folder, moment, work, arguments):
    moments, commit = count(1), State.commit

    def tick():
        if next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, details):
        if event == "os.rename" or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            tick()

    def arm():
        State.commit = lambda state: (tick(), commit(state), tick())
        sys.addaudithook(audit)

    os.chdir(folder)
    file._QUIET_SECONDS = 0
    work(arm, *arguments)
