"""Choose the encoder graph for this machine: int8 or FP16 if that agrees with fp32, else fp32."""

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
from gatecap.runtime.devices import Device

log = logging.getLogger(__name__)

Precision = Literal["auto", "fp32"]

# The least mean cosine between the int8 and fp32 features of the probe pictures.
LEAST_AGREEMENT = 0.97
# The largest error that FP16 may make, as a share of an output's largest value.
FP16_TOLERANCE = 0.01
# Raise this when the same skeleton would now be filled differently. It costs users a download.
_CACHE_VERSION = 2
# Raise this when the same encoder would now be quantised differently.
_INT8_RECIPE = 3


class EncoderFile(NamedTuple):
    path: Path
    precision: Literal["int8", "fp16", "fp32"]


def prepare_encoder(
    bundle: Bundle, precision: Precision = "auto", device: Device = "cpu"
) -> EncoderFile:
    """Build what is missing or damaged in the cache, once, even if several processes ask."""
    if precision not in ("auto", "fp32"):
        raise SetupError(f'precision must be "auto" or "fp32", not {precision!r}')
    # Dynamic int8 has kernels only for CPUs.
    if precision == "auto" and device == "cpu" and (path := _checked_int8(bundle)):
        return EncoderFile(path, "int8")
    if precision == "auto" and device != "cpu" and (path := _checked_fp16(bundle)):
        return EncoderFile(path, "fp16")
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


def _checked_fp16(bundle: Bundle) -> Path | None:
    if bundle.manifest.graphs[0].full_precision:
        return None
    path = _cache_for(bundle) / "fp16.onnx"
    verdict_path = path.with_name("check-fp16.json")
    if (error := _read_verdict(verdict_path, path, "error")) is None:
        with _locked(path):
            if (error := _read_verdict(verdict_path, path, "error")) is None:
                error = _halve(bundle, path)
                write_text(verdict_path, json.dumps({"error": error}))
    if error <= FP16_TOLERANCE:
        return path
    log.warning("In FP16 the encoder strays from full precision, so the slower fp32 one is used.")
    return None


def _halve(bundle: Bundle, path: Path) -> float:
    import numpy as np
    import onnx

    from gatecap.encoder.half import largest_error, to_half
    from gatecap.encoder.quantise import probe_pictures
    from gatecap.runtime.sessions import Session

    full = _full_precision(bundle)
    log.info("Converting the image encoder to FP16 and checking it (first use only).")
    example = {"pixels": np.stack(list(probe_pictures(bundle.manifest.preprocessing.size)))}
    example |= Session(full).run(example)
    build(path, partial(onnx.save, model := to_half(onnx.load(full))))
    return largest_error(model, [example])


def _read_verdict(path: Path, encoder: Path, measure: str = "cosine") -> float | None:
    """The encoder's agreement, unless it or its check is gone or damaged."""
    try:
        value = float(json.loads(path.read_bytes())[measure])
    except (OSError, KeyError, TypeError, ValueError):
        return None
    return value if is_intact(encoder) else None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock

    with writing_cache(path.parent), FileLock(path.with_suffix(".lock")):
        yield


def _needs_building(path: Path) -> bool:
    if is_intact(path):
        return False
    if path.exists():
        log.warning("%s is damaged or has no checksum, so it is built again.", path)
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
