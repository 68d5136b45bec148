"""Getting the publisher's safetensors file, or just the part of it that an encoder needs.

huggingface_hub cannot fetch the part. Its file system needs the Hub's API, which a plain mirror
lacks, and takes a whole file for the range that it asked for. Its `http_get` does that too, and
loses up to 10 MB at each dropped connection.
"""

import errno
import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from huggingface_hub import constants, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_stream_backoff,
    tqdm,
)

from gatecap.bundle.manifest import WeightSource
from gatecap.encoder.network import explain, is_lasting, usable_proxies
from gatecap.errors import SetupError
from gatecap.files import cache_folder, cause_of, sha256

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "GATECAP_ENCODER_DIR"
_CHUNK = 2**20
_TIMEOUT = 60  # seconds
# Seconds to wait after each connection in a row that brought nothing.
_PAUSES = (1, 2, 4)
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


class _NoRangesError(Exception):
    """The server answers only with the whole file."""


@contextmanager
def fetch_weights(source: WeightSource) -> Iterator[Path]:
    """From the user's folder or the hub, and checked. The path lasts as long as the block."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, source.file_name)
        if not path.is_file():
            raise SetupError(f"{FOLDER_VARIABLE} is set, but there is no {path}. {_advice(source)}")
        yield _checked(path, source)
        return
    log.info("Fetching the image encoder's weights, %s (first use only).", source.repository)
    cached = try_to_load_from_cache(source.repository, source.file_name, revision=source.revision)
    if source.ranges and not isinstance(cached, str):
        # It stays until it has been used, so that a later run goes on where this one stopped.
        part = cache_folder("encoders") / f"{source.ranges_sha256[:16]}.part"
        with FileLock(part.with_suffix(".lock")):
            served = _download_ranges(source, part)
            if served:
                yield part
            part.unlink()
        if served:
            return
        log.warning("This server does not send parts of a file, so all of it is fetched.")
    yield _checked(_download(source), source)


def ranges_sha256(path: Path, ranges: Iterable[Sequence[int]]) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start, end in ranges:
            file.seek(start)
            for at in range(start, end, _CHUNK):
                digest.update(file.read(min(_CHUNK, end - at)))
    return digest.hexdigest()


def _download_ranges(source: WeightSource, path: Path) -> bool:
    """In order, into a file with holes, whose length therefore says how far an earlier run got."""
    path.touch()
    had, length = path.stat().st_size, 0
    total = sum(end - start for start, end in source.ranges)
    with (
        usable_proxies(),
        path.open("r+b") as file,
        tqdm(total=total, unit="B", unit_scale=True, disable=None) as bar,  # type: ignore[no-untyped-call]
    ):
        for start, end in source.ranges:
            # At least one byte is asked for, since only an answer tells the whole file's length.
            bar.update(file.seek(min(max(start, had), end - 1)) - start)
            try:
                length = _download_range(source, file, end, bar.update)
            except _NoRangesError:
                return False
        file.truncate(length)
    if ranges_sha256(path, source.ranges) == source.ranges_sha256:
        return True
    path.unlink()
    if had:
        return _download_ranges(source, path)
    raise SetupError(
        f"what {source.repository} sent is not what this model was trained with: its SHA-256 "
        f"differs. Run again, or supply the weights yourself. {_advice(source)}"
    )


def _download_range(
    source: WeightSource, file: BinaryIO, end: int, advance: Callable[[int], object]
) -> int:
    """From the file's position to `end`. Gives the length of the publisher's file."""
    url = hf_hub_url(source.repository, source.file_name, revision=source.revision)
    pauses = iter(_PAUSES)
    while True:
        start = file.tell()
        headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}"}
        try:
            # The hub's client waits out a 429 or a 503 for as long as the server asks.
            with http_stream_backoff(
                "GET",
                url,
                headers=headers,
                follow_redirects=True,
                timeout=_TIMEOUT,
                retry_on_exceptions=(),
            ) as response:
                hf_raise_for_status(response)
                if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                    raise _NoRangesError
                length = int(response.headers["Content-Range"].partition("/")[2])
                for chunk in response.iter_bytes():
                    advance(file.write(chunk))
            if file.tell() < end:
                raise ConnectionError("the answer ended early")
            return length
        except Exception as error:  # the hub client raises its HTTP library's errors beside its own
            if isinstance(error, _NoRangesError) or _is_disk_error(error):
                raise
            if isinstance(error, HfHubHTTPError | OfflineModeIsEnabled) or is_lasting(error):
                raise _not_downloaded(source, error) from error
            if file.tell() > start:
                pauses = iter(_PAUSES)
            elif (pause := next(pauses, None)) is not None:
                time.sleep(pause)
            else:
                raise _not_downloaded(source, error) from error


def _download(source: WeightSource) -> Path:
    try:
        with usable_proxies():
            path = hf_hub_download(source.repository, source.file_name, revision=source.revision)
        return Path(path)
    except Exception as error:
        if _is_disk_error(error):
            cache = Path(constants.HF_HUB_CACHE)
            raise SetupError(
                f"cannot write Hugging Face's cache in {cache}: {cause_of(error, cache)}. "
                "Make room there, or set HF_HOME to a folder that you can write."
            ) from error
        raise _not_downloaded(source, error) from error


def _is_disk_error(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


def _not_downloaded(source: WeightSource, error: Exception) -> SetupError:
    return SetupError(
        f"cannot download the image encoder's weights, {source.repository}: {explain(error)} "
        f"and run again, or supply them yourself. {_advice(source)}"
    )


def _checked(path: Path, source: WeightSource) -> Path:
    try:
        actual = sha256(path)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {cause_of(error, path)}.") from error
    if actual != source.sha256:
        raise SetupError(
            f"{path} is not the file that this model was trained with: its SHA-256 should be "
            f"{source.sha256}. Delete it. {_advice(source)}"
        )
    return path


def _advice(source: WeightSource) -> str:
    url = f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{source.file_name}"
    return f"Save {url} in a folder, and set {FOLDER_VARIABLE} to that folder."
