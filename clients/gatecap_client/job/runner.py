"""The job's loop."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from gatecap import SetupError
from gatecap.images.walk import describe
from gatecap_client.escaping import printable
from gatecap_client.job.engines import Engine
from gatecap_client.job.output import Outcome, Output
from gatecap_client.job.report import Report
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.results import Photo, Result

# Why a photo is to be left out of the job altogether.
SkipReason = Callable[[Photo], str | None]


def run_job(
    photos: Iterable[Photo], engine: Engine, model: str | None, output: Output, report: Report
) -> None:
    with closing(engine(photos)) as results:
        for result in results:
            if model and result.caption and result.caption.model != model:
                raise SetupError(
                    f"the model changed from {model} to {result.caption.model} during the job"
                )
            outcome = output.write(result)
            _report(report, result.photo, outcome)
            if not outcome.skip:
                report.finished(replace(result.reviewed(), error=outcome.error or result.error))
    output.finish()


def list_job(photos: Iterable[Photo], report: Report) -> None:
    for photo in photos:
        if photo.problem:
            report.finished(Result(photo, error=photo.problem))
        else:
            report.would_caption(photo)


def photos_to_caption(
    collection: Collection,
    output: Output,
    report: Report,
    objection: SkipReason | None = None,
    with_prefix: Callable[[Photo, Path | None], Photo] | None = None,
) -> Iterator[Photo]:
    later: list[Photo] = []
    found = False
    origin = collection.origin
    photos = (with_prefix(photo, origin) if with_prefix else photo for photo in collection)
    for photo in chain(photos, later):
        found = True
        reason = objection and objection(photo)
        outcome = Outcome(skip=reason) if reason else output.plan(photo)
        _report(report, photo, outcome)
        if outcome.target:
            report.will_write(outcome.target)
        if outcome.later:
            later.append(photo)
        elif not outcome.skip:
            yield replace(photo, problem=photo.problem or outcome.error)
    if not found and STDIN not in collection.paths:
        where = ", ".join(collection.paths) + describe(collection.passed_over)
        raise SetupError(f"there are no photos in {printable(where)}")


def _report(report: Report, photo: Photo, outcome: Outcome) -> None:
    if outcome.warning:
        report.warn(photo, outcome.warning)
    if outcome.remark:
        report.say(photo, outcome.remark)
    if outcome.skip:
        report.skipped(outcome.skip)


@contextmanager
def clear_write_errors(destination: str) -> Iterator[None]:
    """Photos' own errors are records by now, so what is left comes from writing."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does. Typer ends quietly.
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        advice = "Check the folder's free space and permissions"
        if isinstance(error, PermissionError):  # Windows will not replace a file that is open.
            advice = "Close any program that has it open, or check its permissions"
        raise SetupError(
            f"cannot write {destination}: {cause[:1].lower()}{cause[1:]}. "
            f"{advice}, then run the same command again."
        ) from error
