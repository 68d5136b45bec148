"""The job's loop."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from gatecap import SetupError
from gatecap.images.walk import describe
from gatecap_client.escaping import printable
from gatecap_client.job.engines import Engine
from gatecap_client.job.output import Output
from gatecap_client.job.report import Report
from gatecap_client.job.walk import STDIN, Collection
from gatecap_client.results import Photo, Result


def run_job(
    collection: Collection, engine: Engine, model: str, output: Output, report: Report
) -> None:
    with closing(engine(_to_caption(collection, output, report))) as results:
        for result in results:
            if result.caption and result.caption.model != model:
                raise SetupError(
                    f"the model changed from {model} to {result.caption.model} during the job"
                )
            verdict = output.write(result)
            if verdict.warning:
                report.warn(result.photo, verdict.warning)
            if verdict.skip:
                report.skipped(verdict.skip)
            elif verdict.error:
                report.finished(Result(result.photo, error=verdict.error))
            else:
                report.finished(result)
    output.finish()


def rehearse_job(collection: Collection, output: Output, report: Report) -> None:
    for photo in _to_caption(collection, output, report):
        if photo.problem:
            report.finished(Result(photo, error=photo.problem))
        else:
            report.would_caption(photo)


def _to_caption(collection: Collection, output: Output, report: Report) -> Iterator[Photo]:
    found = False
    for photo in collection:
        found = True
        verdict = output.plan(photo)
        if verdict.warning:
            report.warn(photo, verdict.warning)
        if verdict.target:
            report.will_write(verdict.target)
        if verdict.skip:
            report.skipped(verdict.skip)
        else:
            yield replace(photo, problem=photo.problem or verdict.error)
    if not found and STDIN not in collection.paths:
        where = ", ".join(collection.paths) + describe(collection.passed_over)
        raise SetupError(f"there are no photos in {printable(where)}")


@contextmanager
def clear_write_errors(destination: str) -> Iterator[None]:
    """Photos' own errors are records by now, so what is left comes from writing."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does. Typer ends quietly.
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise SetupError(
            f"cannot write {destination}: {cause[:1].lower()}{cause[1:]}. "
            "Check the folder's free space and permissions, then run the same command again."
        ) from error
