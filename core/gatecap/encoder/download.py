"""Getting the publisher's safetensors file, or just the part of it that an encoder needs."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import get_session, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import build_hf_headers, tqdm  # type: ignore[attr-defined]

from gatecap.bundle.manifest import WeightSource
from gatecap.errors import SetupError
from gatecap.files import cache_folder, sha256

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "GATECAP_ENCODER_DIR"
_CHUNK = 2**20
_TIMEOUT = 60  # seconds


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
        with TemporaryDirectory(dir=cache_folder("encoders")) as scratch:
            if _download_ranges(source, path := Path(scratch, source.file_name)):
                yield path
                return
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
    """Into a file with holes. Whatever goes wrong, the whole file is still worth a try."""
    url = hf_hub_url(source.repository, source.file_name, revision=source.revision)
    total = sum(end - start for start, end in source.ranges)
    try:
        with (
            path.open("wb") as file,
            tqdm(total=total, unit="B", unit_scale=True, disable=None) as bar,  # type: ignore[no-untyped-call]
        ):
            for start, end in source.ranges:
                headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}"}
                with get_session().stream(
                    "GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT
                ) as response:
                    # Only an answer with part of the file has this header.
                    file.truncate(int(response.headers["Content-Range"].partition("/")[2]))
                    file.seek(start)
                    for chunk in response.iter_bytes(_CHUNK):
                        bar.update(file.write(chunk))
    except Exception as error:  # the hub client raises its HTTP library's errors beside its own
        log.debug("Could not fetch part of %s: %r", url, error)
        return False
    return ranges_sha256(path, source.ranges) == source.ranges_sha256


def _download(source: WeightSource) -> Path:
    try:
        return Path(hf_hub_download(source.repository, source.file_name, revision=source.revision))
    except Exception as error:
        raise SetupError(
            f"the image encoder's weights are not on this machine, and {source.repository} could "
            f"not be downloaded ({type(error).__name__}). Connect to the network and run again, "
            f"or supply them yourself. {_advice(source)}"
        ) from error


def _checked(path: Path, source: WeightSource) -> Path:
    if sha256(path) != source.sha256:
        raise SetupError(
            f"{path} is not the file that this model was trained with: its SHA-256 should be "
            f"{source.sha256}. Delete it. {_advice(source)}"
        )
    return path


def _advice(source: WeightSource) -> str:
    url = f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{source.file_name}"
    return f"Save {url} in a folder, and set {FOLDER_VARIABLE} to that folder."
