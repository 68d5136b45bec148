"""Choose the encoder graph for this machine: int8 if it agrees with fp32 here, else fp32."""

import hashlib
import json
import logging
import platform
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import onnxruntime
from filelock import FileLock

from gatecap.bundle.folder import ENCODER, ENCODER_SKELETON, Bundle, graph_file
from gatecap.encoder.integrity import build, is_intact
from gatecap.errors import SetupError
from gatecap.files import cache_folder, write_text, writing_cache

log = logging.getLogger(__name__)

Precision = Literal["auto", "fp32"]

# The least mean cosine between the int8 and fp32 features of the probe pictures.
LEAST_AGREEMENT = 0.97
# Raise this when the same encoder would now be converted differently.
_CACHE_VERSION = 2
# CPUs without VNNI can overflow on full-range weights; 7 bits never do.
_INT8_FILES = {"int8.onnx": False, "int8-reduced.onnx": True}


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
        with writing_cache(path.parent), FileLock(path.with_suffix(".lock")):
            if _needs_building(path):
                with fetch_weights(source) as weights:
                    build(path, partial(fill_skeleton, skeleton, weights))
    return path


def _checked_int8(bundle: Bundle) -> Path | None:
    folder = _cache_for(bundle)
    verdict_path = folder / f"check-{_machine_signature()}.json"
    if (verdict := _read_verdict(verdict_path)) is None:
        with writing_cache(folder), FileLock(folder / "int8.lock"):
            if (verdict := _read_verdict(verdict_path)) is None:
                verdict = _convert(bundle, folder)
                write_text(verdict_path, json.dumps(verdict))
    best = max(verdict, key=verdict.__getitem__)
    if verdict[best] >= LEAST_AGREEMENT:
        return folder / best
    log.warning(
        "On this machine the int8 encoder strays from full precision (cosine %.3f, under %.2f), "
        "so the slower fp32 encoder is used.",
        verdict[best],
        LEAST_AGREEMENT,
    )
    return None


def _read_verdict(path: Path) -> dict[str, float] | None:
    """Each int8 file's agreement, unless the check or its best file is gone or damaged."""
    try:
        verdict: dict[str, float] = json.loads(path.read_bytes())
        best = max(verdict, key=verdict.__getitem__)
    except (OSError, AttributeError, TypeError, ValueError):
        return None
    return verdict if is_intact(path.parent / best) else None


def _needs_building(path: Path) -> bool:
    if is_intact(path):
        return False
    if path.exists():
        log.warning("%s is damaged, so it is built again.", path)
    return True


def _convert(bundle: Bundle, folder: Path) -> dict[str, float]:
    from gatecap.encoder.quantise import agreement, probe_features, quantise

    full = _full_precision(bundle)
    log.info("Converting the image encoder to int8 and checking it (first use only).")
    size = bundle.manifest.preprocessing.size
    expected = probe_features(full, size)
    verdict = {}
    for name, reduce_range in _INT8_FILES.items():
        if _needs_building(folder / name):
            build(folder / name, partial(quantise, full, reduce_range=reduce_range))
        verdict[name] = agreement(expected, probe_features(folder / name, size))
        if verdict[name] >= LEAST_AGREEMENT:
            break
    return verdict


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
