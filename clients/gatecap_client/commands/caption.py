"""`gatecap caption`."""

import logging
import re
import warnings
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import typer

from gatecap import Limits, Options, SetupError
from gatecap.images import LOCAL_LIMITS
from gatecap.images.formats import SUFFIXES
from gatecap.runtime.cpu_pool import photos_at_once
from gatecap_client.commands import caption_flags as flags
from gatecap_client.commands.prefixes import Prefixes
from gatecap_client.escaping import printable
from gatecap_client.job.engines import Engine, LocalModel, Remote, Task, threaded
from gatecap_client.job.output import RunFlags
from gatecap_client.job.report import Report
from gatecap_client.job.runner import (
    SkipReason,
    clear_write_errors,
    list_job,
    photos_to_caption,
    run_job,
)
from gatecap_client.job.settings import MODEL, TRIGGER, Settings, is_a_default, with_columns
from gatecap_client.job.terminal import Terminal
from gatecap_client.job.walk import STDIN
from gatecap_client.outputs.destination import Destination
from gatecap_client.outputs.formats import Format, implied_format, make_format
from gatecap_client.outputs.jobs import Job
from gatecap_client.outputs.source import open_source
from gatecap_client.results import Photo, Result

SOME_FAILED = 1
_SUFFIX = re.compile(r"(\.[\w-]+)+")

app = typer.Typer(add_completion=False)


@app.command()
def caption(
    paths: flags.Paths,
    exclude: flags.Exclude = None,
    format: flags.Format = None,
    output: flags.Output = None,
    overwrite: flags.Overwrite = False,
    restart: flags.Restart = False,
    dry_run: flags.DryRun = False,
    trigger: flags.Trigger = "",
    keep_suffix: flags.KeepSuffix = False,
    suffix: flags.Suffix = "",
    source: flags.From = None,
    file_column: flags.FileColumn = None,
    text_column: flags.TextColumn = None,
    min_confidence: flags.MinConfidence = None,
    detail: flags.CaptionDetail = None,
    max_words: flags.MaxWords = None,
    unique: flags.Unique = None,
    ban: flags.Ban = None,
    prefix: flags.Prefix = "",
    prefixes: flags.Prefixes = None,
    beam_width: flags.BeamWidth = None,
    model: flags.Model = None,
    device: flags.ModelDevice = "cpu",
    precision: flags.ModelPrecision = "auto",
    threads: flags.Threads = 0,
    workers: flags.Workers = None,
    max_bytes: flags.MaxBytes = None,
    max_pixels: flags.MaxPixels = LOCAL_LIMITS.max_pixels,
    max_memory: flags.MaxMemory = LOCAL_LIMITS.max_memory,
    server: flags.Server = None,
    api_key: flags.ApiKey = None,
    tls: flags.Tls = None,
    ca_file: flags.CaFile = None,
    retries: flags.Retries = 8,
    ray: flags.Ray = None,
) -> None:
    """Caption photos and folders.

    Exit status: 0 if all are done, 1 if some failed, 2 if the job could not start or go on.
    """
    # Pillow remarks on odd metadata without naming the file. What matters becomes a record.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)

    is_catalogue = bool(file_column or text_column) and _is_filled_in_place(source, output)
    if is_catalogue:
        _refuse({"--format": format not in (None, "csv")}, "does not go with a sheet of your own")
        format, source = "csv", None
    format = format or implied_format(output)
    if format not in ("sidecar", "metadata"):
        _refuse({"--trigger": trigger}, "is for --format sidecar or metadata")
    if format not in ("sidecar", "xmp"):
        _refuse({"--keep-suffix": keep_suffix}, "is for --format sidecar or xmp")
    if format != "sidecar":
        _refuse({"--suffix": suffix}, "is for --format sidecar")
    if format not in ("sidecar", "xmp", "metadata"):
        why = "is for --format sidecar, xmp or metadata. The other formats list every photo"
        _refuse({"--min-confidence": min_confidence is not None}, why)
    if source is not None:
        wording: dict[str, object] = {
            "--detail": detail,
            "--max-words": max_words,
            "--unique": unique is not None,
            "--ban": ban,
        }
        wording |= {"--prefix": prefix, "--prefixes": prefixes, "--beam-width": beam_width}
        models = {"--model": model, "--server": server, "--ray": ray}
        _refuse({**wording, **models}, "does not go with --from, which runs no model")
    if server is None:
        _refuse({"--tls": tls, "--no-tls": tls is False, "--ca-file": ca_file}, "is for --server")
    else:
        _refuse({"--no-tls": tls is False and ca_file}, "does not go with --ca-file")
        local = {"--model": model, "--precision": precision != "auto", "--threads": threads}
        _refuse(
            local | {"--device": device != "cpu", "--ray": ray},
            "does not go with --server: the gateway runs the model",
        )
    if device != "cpu":
        _refuse({"--ray": ray}, "does not go with --device cuda: Ray's workers run on CPUs")

    banned = sorted({word.strip() for words in ban or () for word in words.split(",")} - {""})
    writer = make_format(format, trigger=trigger, keep_suffix=keep_suffix, suffix=_checked(suffix))
    destination = Destination(paths, format, writer, output, exclude or ())
    task = Task(
        options=Options(
            max_words=max_words,
            unique=unique,
            banned=banned,
            prefix=prefix,
            beam_width=beam_width,
            detail=detail,
        ),
        limits=Limits(
            max_bytes=max_bytes or (Limits() if server else LOCAL_LIMITS).max_bytes,
            max_pixels=max_pixels,
            max_memory=max_memory,
        ),
        thumbnail_side=writer.thumbnail_side if isinstance(writer, Format) else None,
    )
    run_flags = RunFlags(overwrite=overwrite, restart=restart, dry_run=dry_run)
    settings = destination.settings(
        Settings(fixed={TRIGGER: trigger}, keep_suffix=keep_suffix, min_confidence=min_confidence)
    )
    if is_catalogue:
        settings = with_columns(settings, file_column, text_column)
    run = partial(
        _run,
        destination,
        says_warnings=format == "text",
        prefixes=Prefixes(prefixes) if prefixes else None,
    )
    if source is not None:
        job = Job.find(source, other_than=destination.job)
        if job == destination.job:
            # Only a photo that cannot be read reaches the engine.
            failed = run(_unreadable, settings, replace(run_flags, imports=True, adopts=True))
        else:
            with open_source(job, destination.collection(), file_column, text_column) as other:
                engine: Engine = partial(other.results, task)
                run_flags = replace(run_flags, imports=True)
                failed = run(engine, other.settings(settings), run_flags, other.objection)
        raise typer.Exit(SOME_FAILED if failed else 0)

    with ExitStack() as stack:
        if server is None:
            local_model = LocalModel(
                folder=model, precision=precision, threads=threads, device=device
            )
            model_id, engine = _own_engine(local_model, task, workers, ray, paths)
        else:
            from gatecap_client.remote.client import Client, photos_in_flight

            client = Client(server, retries=retries, api_key=api_key, tls=tls, ca_file=ca_file)
            stack.callback(client.close)
            model_id = client.model
            workers = workers or photos_in_flight(client)
            engine = threaded(lambda: Remote(client.caption), task, workers)
        fixed = {
            MODEL: model_id,
            "--precision": precision if device == "cpu" else "fp32",
            "--detail": detail,
            "--max-words": max_words,
            "--unique": unique,
            "--ban": banned,
            "--prefix": prefix,
            # Its rows may change, since each caption keeps the prefix that it was given.
            "--prefixes": "given" if prefixes else None,
            "--beam-width": beam_width,
        }
        settings = replace(
            settings,
            fixed={**settings.fixed, **fixed},
            default_model=model is None and (server is None or is_a_default(model_id)),
            model_folder=str(model.absolute()) if model else None,
        )
        failed = run(engine, settings, run_flags)
    raise typer.Exit(SOME_FAILED if failed else 0)


def _is_filled_in_place(source: Path | None, output: Path | None) -> bool:
    """Whether the sheet that the columns are of is the output. Otherwise it is only a source."""
    if (sheet := source or output) is None:
        raise SetupError("--file-column and --text-column need your sheet, as --output or --from")
    path = Job.find(sheet).path
    if not path.is_file() or not path.stat().st_size:
        raise SetupError(f"{printable(str(sheet))} is not a sheet with headings")
    return output is not None and output.resolve() == path


def _unreadable(photos: Iterable[Photo]) -> Generator[Result, None, None]:
    return (Result(photo, error=photo.problem or "it cannot be read") for photo in photos)


def _checked(suffix: str) -> str:
    if not suffix:
        return suffix
    suffix = f".{suffix.removeprefix('.')}"
    if not _SUFFIX.fullmatch(suffix) or Path(f"a{suffix}").suffix.lower() in {".xmp", *SUFFIXES}:
        raise SetupError(
            f"--suffix {printable(suffix)} cannot end a text file's name. Try .txt or .caption."
        )
    return suffix


def _refuse(given: Mapping[str, object], why: str) -> None:
    for flag, value in given.items():
        if value:
            raise SetupError(f"{flag} {why}")


def _own_engine(
    model: LocalModel, task: Task, workers: int | None, ray: str | None, paths: list[str]
) -> tuple[str, Engine]:
    """The model's id and an engine for it. Nothing costly is loaded until a photo needs it."""
    manifest = model.bundle.manifest
    model.pipeline.constrain(task.options)  # Refuses options that do not suit the model.
    if ray is not None:
        from gatecap_client.job.ray_engine import on_ray

        return manifest.model_id, on_ray(ray, model, task, workers)
    workers = workers or max(2, photos_at_once(model.threads, model.device))
    # Standard input may pause for any time, and a part-filled batch would wait with it.
    engine = threaded(partial(model.load, task.limits), task, workers, batched=STDIN not in paths)
    return manifest.model_id, engine


def _run(
    destination: Destination,
    engine: Engine,
    settings: Settings,
    run_flags: RunFlags,
    objection: SkipReason | None = None,
    *,
    says_warnings: bool,
    prefixes: Prefixes | None,
) -> bool:
    """Whether any photo failed."""
    collection = destination.collection()
    terminal = Terminal(progress=not run_flags.dry_run)
    report = Report(terminal, dry_run=run_flags.dry_run, says_warnings=says_warnings)
    try:
        with (
            clear_write_errors(str(destination)),
            destination.open(settings, run_flags, terminal, report.notes) as output,
            terminal,
        ):
            with_prefix = prefixes.given_to if prefixes else None
            photos = photos_to_caption(collection, output, report, objection, with_prefix)
            if run_flags.dry_run:
                list_job(photos, report)
                if destination.file is not None:
                    report.will_write(destination.file)
            else:
                if STDIN not in collection.paths:
                    terminal.count_meanwhile(destination.collection())
                model_id = None if run_flags.imports else settings.fixed[MODEL]
                run_job(photos, engine, model_id, output, report)
    except BrokenPipeError:
        raise
    except BaseException:
        if report.has_begun:
            report.summarise(collection.passed_over)
            if destination.resumes and not run_flags.dry_run:
                same = "Without --restart, the same" if run_flags.restart else "The same"
                terminal.message(f"Stopped early. {same} command goes on from here.")
        raise
    if prefixes:
        prefixes.report()
    report.summarise(collection.passed_over)
    return report.any_failed
