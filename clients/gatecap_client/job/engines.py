"""Captioning a stream of photos, in this process or through a gateway."""

import hashlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from gatecap import Caption, ImageError, Limits, OptionError, Options
from gatecap.backend import Backend
from gatecap.bundle.folder import Bundle
from gatecap.encoder.cache import Precision
from gatecap.images import encode_thumbnail, open_file, read_image
from gatecap.images.limits import unreadable
from gatecap.onnx_backend import OnnxBackend
from gatecap.pipeline import Draft, Pipeline
from gatecap.runtime.devices import Device
from gatecap.runtime.parallel import in_order
from gatecap_client.remote.errors import ServerError, UnavailableError
from gatecap_client.results import Photo, Result

Engine = Callable[[Iterable[Photo]], Generator[Result, None, None]]

# Photos share their decoder steps, but results still come steadily, and a killed job loses little.
_MAX_BATCH, _MAX_BATCH_SECONDS = 32, 1.0


class Model(Protocol):
    def begin(self, image: BinaryIO, options: Options) -> Draft | Caption:
        """The work that a photo needs alone. Called from several threads at once."""

    def complete(self, drafts: Sequence[Draft]) -> list[Caption]: ...


@dataclass(frozen=True)
class InProcess:
    pipeline: Pipeline
    backend: Backend
    limits: Limits

    def begin(self, image: BinaryIO, options: Options) -> Draft | Caption:
        decoded = read_image(image, self.pipeline.manifest.preprocessing, self.limits)
        return self.pipeline.begin([decoded], self.pipeline.constrain(options), self.backend)[0]

    def complete(self, drafts: Sequence[Draft]) -> list[Caption]:
        return self.pipeline.complete(drafts, self.backend)


class Remote:
    """A gateway batches for itself, so it leaves no draft to complete."""

    def __init__(self, caption: Callable[[BinaryIO, Options], Caption]) -> None:
        self._caption = caption

    def begin(self, image: BinaryIO, options: Options) -> Caption:
        return self._caption(image, options)

    def complete(self, drafts: Sequence[Draft]) -> list[Caption]:
        return []


@dataclass(frozen=True, kw_only=True)
class LocalModel:
    """How to load the model, here or on a Ray worker."""

    folder: Path | None
    precision: Precision
    threads: int
    device: Device = "cpu"

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle.open(self.folder)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.bundle.manifest)

    def load(self, limits: Limits) -> Model:
        backend = OnnxBackend(self.bundle, self.precision, self.threads, self.device)
        return InProcess(self.pipeline, backend, limits)


class StartedPhoto(NamedTuple):
    result: Result
    draft: Draft | None = None  # if the result still lacks its caption


@dataclass(frozen=True, kw_only=True)
class Task:
    """What to do with each photo. Every engine runs this, so they give the same records."""

    options: Options
    limits: Limits
    thumbnail_side: int | None = None

    def begin(self, model: Model, photo: Photo) -> StartedPhoto:
        if photo.problem:
            return StartedPhoto(Result(photo, error=photo.problem))
        try:
            with open_file(photo.path, self.limits) as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                begun = model.begin(file, self._options_for(photo))
                result = Result(photo, thumbnail=self.thumbnail(file), digest=digest)
        except OSError as error:
            return StartedPhoto(Result(photo, error=str(unreadable(error))))
        except UnavailableError:
            raise  # No photo would fare better, so the job stops and can be resumed.
        except (ImageError, ServerError) as error:
            return StartedPhoto(Result(photo, error=str(error)))
        except OptionError as error:
            if not photo.prefix:
                raise  # It is the same for every photo.
            return StartedPhoto(Result(photo, error=str(error)))
        if isinstance(begun, Draft):
            return StartedPhoto(result, begun)
        return StartedPhoto(replace(result, caption=begun))

    def _options_for(self, photo: Photo) -> Options:
        return replace(self.options, prefix=photo.prefix) if photo.prefix else self.options

    def thumbnail(self, file: BinaryIO) -> bytes | None:
        if self.thumbnail_side is None:
            return None
        return encode_thumbnail(file, self.thumbnail_side, self.limits, "WEBP", quality=60)


def complete(model: Model, batch: Sequence[StartedPhoto]) -> list[Result]:
    captions = iter(model.complete([draft for _, draft in batch if draft]))
    return [replace(result, caption=next(captions)) if draft else result for result, draft in batch]


def threaded(
    load: Callable[[], Model], task: Task, workers: int, *, batched: bool = False
) -> Engine:
    """Results come in order. The workers go on to the next photos while a batch is decoded."""

    def run(photos: Iterable[Photo]) -> Generator[Result, None, None]:
        loaded = cache(load)  # late, so that a job with nothing left to do is quick
        jobs = ((loaded(), photo) for photo in photos)
        with closing(in_order(lambda job: task.begin(*job), jobs, workers)) as begun:
            for batch in _batches(begun, _MAX_BATCH if batched else 1):
                yield from complete(loaded(), batch)

    return run


def _batches(photos: Iterable[StartedPhoto], size: int) -> Iterator[list[StartedPhoto]]:
    batch: list[StartedPhoto] = []
    due = 0.0
    for photo in photos:
        batch.append(photo)
        if len(batch) == size or time.monotonic() >= due:
            yield batch
            batch, due = [], time.monotonic() + _MAX_BATCH_SECONDS
    if batch:
        yield batch
