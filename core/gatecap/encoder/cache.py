"""Choose the encoder graph for this machine: int8 if it agrees with fp32 here, else fp32."""

import hashlib
import json
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import onnxruntime

from gatecap.bundle.folder import ENCODER, ENCODER_SKELETON, Bundle, graph_file
from gatecap.encoder.integrity import build, is_intact
from gatecap.errors import SetupError
from gatecap.files import cache_folder, write_text, writing_cache

log = logging.getLogger(__name__)

Precision = Literal["auto", "fp32"]

# The least mean cosine between the int8 and fp32 features of the probe pictures.
LEAST_AGREEMENT = 0.97
# Raise this when the same skeleton would now be filled differently. It costs users a download.
_CACHE_VERSION = 2
# Raise this when the same encoder would now be quantised differently.
_INT8_RECIPE = 3


class EncoderFile(NamedTuple):
    path: Path
    precision: Literal["int8", "fp32"]


def prepare_encoder(bundle: Bundle, precision: Precision = "auto") -> EncoderFile:
    """Build what is missing or damaged in the cache, once, even if several processes ask."""
    if precision not in ("auto", "fp32"):
        raise SetupError(f'precision must be "auto" or "fp32", not {precision!r}')
    if precision == "auto" and (path := _checked_int8(bundle)):
        return EncoderFile(path, "int8")
    return EncoderFile(_full_precision(bundle), "fp32")


def _cache_for(bundle: Bundle) -> Path:
    """Bundles that share an encoder share its folder."""
    checksums, source = bundle.manifest.checksums, bundle.manifest.encoder_source
    identity = (
        checksums[ENCODER_SKELETON] + source.sha256 if source else checksums[graph_file(ENCODER)]
    )
    return cache_folder("encoders", _short_hash(f"{_CACHE_VERSION} {identity}"))


def _full_precision(bundle: Bundle) -> Path:
    source = bundle.manifest.encoder_source
    if source is None or bundle.has(graph_file(ENCODER)):
        return bundle.verified(graph_file(ENCODER))
    path = _cache_for(bundle) / "fp32.onnx"
    if not is_intact(path):
        # Imported here, as in `_convert`: a start from the cache should not pay for onnx.
        from gatecap.encoder.download import fetch_weights
        from gatecap.encoder.skeleton import fill_skeleton

        skeleton = bundle.verified(ENCODER_SKELETON)
        with _locked(path):
            if _needs_building(path):
                with fetch_weights(source) as weights:
                    build(path, partial(fill_skeleton, skeleton, weights))
    return path


def _checked_int8(bundle: Bundle) -> Path | None:
    path = _cache_for(bundle) / f"int8-{_INT8_RECIPE}.onnx"
    verdict_path = path.with_name(f"check-{_INT8_RECIPE}-{_machine_signature()}.json")
    if (cosine := _read_verdict(verdict_path, path)) is None:
        with _locked(path):
            if (cosine := _read_verdict(verdict_path, path)) is None:
                cosine = _convert(bundle, path)
                write_text(verdict_path, json.dumps({"cosine": cosine}))
    if cosine >= LEAST_AGREEMENT:
        return path
    log.warning(
        "On this machine the int8 encoder strays from full precision (cosine %.3f, under %.2f), "
        "so the slower fp32 encoder is used.",
        cosine,
        LEAST_AGREEMENT,
    )
    return None


def _read_verdict(path: Path, encoder: Path) -> float | None:
    """The encoder's agreement, unless it or its check is gone or damaged."""
    try:
        cosine = float(json.loads(path.read_bytes())["cosine"])
    except (OSError, KeyError, TypeError, ValueError):
        return None
    return cosine if is_intact(encoder) else None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock

    with writing_cache(path.parent), FileLock(path.with_suffix(".lock")):
        yield


def _needs_building(path: Path) -> bool:
    if is_intact(path):
        return False
    if path.exists():
        log.warning("%s is damaged, so it is built again.", path)
    return True


def _convert(bundle: Bundle, path: Path) -> float:
    from gatecap.encoder.quantise import agreement, probe_features, quantise

    full = _full_precision(bundle)
    log.info("Converting the image encoder to int8 and checking it (first use only).")
    if _needs_building(path):
        build(path, partial(quantise, full))
    size = bundle.manifest.preprocessing.size
    return agreement(probe_features(full, size), probe_features(path, size))


def _machine_signature() -> str:
    """What int8 arithmetic depends on. A cache can be shared between unlike machines."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            cpu = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    except OSError:
        cpu = platform.processor()
    return _short_hash(f"{onnxruntime.__version__} {platform.machine()} {cpu}")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
