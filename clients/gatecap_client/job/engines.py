"""Captioning a stream of photos, in this process or through a gateway."""

import hashlib
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Protocol

from gatecap import Caption, Captioner, ImageError, Limits, Options
from gatecap.encoder.cache import Precision
from gatecap.images import open_file, read_thumbnail
from gatecap.images.limits import unreadable
from gatecap.runtime.devices import Device
from gatecap.runtime.parallel import in_order
from gatecap_client.remote.errors import ServerError, UnavailableError
from gatecap_client.results import Photo, Result

Engine = Callable[[Iterable[Photo]], Generator[Result, None, None]]


class CanCaption(Protocol):
    def caption(self, image: BinaryIO, options: Options | None = None) -> Caption: ...


@dataclass(frozen=True, kw_only=True)
class LocalModel:
    """How to load the model, here or on a Ray worker."""

    folder: Path | None
    precision: Precision
    threads: int
    device: Device = "cpu"

    def load(self, limits: Limits) -> Captioner:
        return Captioner.load(
            self.folder,
            device=self.device,
            precision=self.precision,
            threads=self.threads,
            limits=limits,
        )


@dataclass(frozen=True, kw_only=True)
class Task:
    """What to do with each photo. Every engine runs this, so they give the same records."""

    options: Options
    limits: Limits
    thumbnail_side: int | None = None

    def run(self, captioner: CanCaption, photo: Photo) -> Result:
        if photo.problem:
            return Result(photo, error=photo.problem)
        try:
            with open_file(photo.path, self.limits) as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                caption = captioner.caption(file, self.options)
                return Result(photo, caption, thumbnail=self.thumbnail(file), digest=digest)
        except OSError as error:
            return Result(photo, error=str(unreadable(error)))
        except UnavailableError:
            raise  # No photo would fare better, so the job stops and can be resumed.
        except (ImageError, ServerError) as error:
            return Result(photo, error=str(error))

    def thumbnail(self, file: BinaryIO) -> bytes | None:
        if self.thumbnail_side is None:
            return None
        encoded = BytesIO()
        read_thumbnail(file, self.thumbnail_side, self.limits).save(encoded, "WEBP", quality=60)
        return encoded.getvalue()


def threaded(load: Callable[[], CanCaption], task: Task, workers: int) -> Engine:
    """Results come in order. One thread decodes while another is in the model or on the wire."""

    def run(photos: Iterable[Photo]) -> Generator[Result, None, None]:
        loaded = cache(load)  # late, so that a job with nothing left to do is quick
        jobs = ((loaded(), photo) for photo in photos)
        yield from in_order(lambda job: task.run(*job), jobs, workers)

    return run
