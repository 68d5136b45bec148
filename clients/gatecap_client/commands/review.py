"""`gatecap review`."""

import os
import secrets
import signal
import socket
import sys
import threading
import webbrowser
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
import uvicorn

from gatecap import SetupError
from gatecap.files import cause_of
from gatecap_client.job.runner import clear_write_errors
from gatecap_client.job.settings import FOLDER
from gatecap_client.job.state import has_state
from gatecap_client.outputs.formats import implied_format
from gatecap_client.outputs.jobs import Job
from gatecap_client.outputs.stored import StoredOutput
from gatecap_client.review.alternatives import Alternatives
from gatecap_client.review.app import make_app
from gatecap_client.review.captions import Captions
from gatecap_client.review.session import Session

_LOOPBACK = "127.0.0.1"
_PORTS = range(20_000, 30_000)  # below those that systems hand out

app = typer.Typer(add_completion=False)


@app.command()
def review(
    output: Annotated[
        Path,
        typer.Argument(metavar="OUTPUT", help="What a job wrote, or the folder of its sidecars."),
    ],
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="The photos of a download from the gateway's page, if they are not beside it.",
        ),
    ] = None,
    sentences: Annotated[
        bool,
        typer.Option(
            "--sentences", help="Print the accepted and corrected captions, to train on, and stop."
        ),
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A bundle for alternatives, in place of the job's."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 picks one for the job.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Accept, correct or reject a job's captions, on a local page."""
    job = Job.find(output)
    is_new = not has_state(job.state_folder)
    if is_new and not _has_records(job):
        raise SetupError(
            f"gatecap has no record of writing {job}. To make one from its rows, run the "
            f"`gatecap caption` command that would write it, with {job.from_itself}"
        )
    with clear_write_errors(str(job)), job.open(copy=is_new and sentences) as stored:
        stored.read_edits()
        if sentences:
            lines = (f"{sentence}\n" for sentence in Captions(stored).sentences())
            sys.stdout.buffer.writelines(line.encode(errors="replace") for line in lines)
            return
        _place_photos(job, stored, images)
    _serve(Session(job), Alternatives(model, stored.settings), port, browser)


def _has_records(job: Job) -> bool:
    """Whether a file with no state is plainly gatecap's, as the gateway page's download is."""
    if implied_format(job.path) != "jsonl":
        return False
    with job.open(copy=True) as copy:
        copy.read_edits()
        return copy.state.exists("record != x'' OR status IN ('accepted', 'corrected')")


def _place_photos(job: Job, stored: StoredOutput, images: Path | None) -> None:
    """A download has only its photos' names, until a job has run on it."""
    if stored.state.exists("stamp != ''"):
        if images:
            raise SetupError(f"--images is for a download. {job} has its photos in {stored.origin}")
    elif images:
        replace(stored.settings, fixed={FOLDER: job.name_folder(images)}).store(stored.state)
        stored.state.commit()
    elif not any(os.path.lexists(stored.origin / x.name) for x in stored.state.select()):
        print("To see the photos, name their folder with --images.", file=sys.stderr)


def _listen(port: int, job: Job) -> socket.socket:
    """A browser keeps unsaved changes under the page's port, so a job has a usual one."""
    if not port:
        with suppress(OSError):
            usual = _PORTS[zlib.crc32(str(job).encode()) % len(_PORTS)]
            return socket.create_server((_LOOPBACK, usual))
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = cause_of(error, Path())
        raise SetupError(f"cannot listen on port {port}: {cause}. Leave --port out.") from error


def _serve(session: Session, alternatives: Alternatives, port: int, browser: bool) -> None:
    listener = _listen(port, session.job)
    key = secrets.token_urlsafe(16)
    address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{key}/"
    page = make_app(session, alternatives, key)
    server = uvicorn.Server(uvicorn.Config(page, log_level="warning"))
    print(f"Reviewing {session.job}. Each change is saved at once. Ctrl-C stops.", file=sys.stderr)
    print(address, flush=True)
    if browser and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    # Uvicorn raises a signal again once it has stopped, and the output must still be written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, session, suppress(KeyboardInterrupt):
        server.run([listener])
    if session.problem:
        raise SetupError(f"your changes are saved, but are not in the output: {session.problem}")
