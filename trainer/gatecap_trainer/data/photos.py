"""A folder of training photos, and their cached features."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from gatecap.arrays import Floats
from gatecap.bundle.manifest import Preprocessing
from gatecap.errors import ImageError, SetupError
from gatecap.images import LOCAL_LIMITS, read_pixels
from gatecap.images.walk import Walk, describe
from gatecap_trainer.progress import track
from gatecap_trainer.vector_cache import VectorCache, key_of

log = logging.getLogger(__name__)

_FAILURES_NAMED = 5


def list_photos(folder: Path, seed: int = 0) -> list[str]:
    """Paths relative to `folder`, shuffled so that adding a photo does not reorder the others."""
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder of photos: there is no such folder.")
    walk, names = Walk(), []
    for path, problem in walk.photos(folder):
        if problem:
            log.warning("Skipping %r: %s", str(path), problem)
        else:
            names.append(path.relative_to(folder).as_posix())
    if not names:
        raise SetupError(f"{folder} holds no photos{describe(walk.passed_over)}.")
    return sorted(names, key=lambda name: key_of(os.fsencode(f"{seed}:{name}")))


@dataclass(frozen=True)
class Photos:
    """Photos that can be read, each with the hash of its preprocessed pixels."""

    folder: Path
    preprocessing: Preprocessing
    names: list[str]
    keys: list[bytes]

    @classmethod
    def read(cls, folder: Path, names: list[str], preprocessing: Preprocessing) -> Self:
        keys: dict[str, bytes] = {}
        failures = []
        for name in track(names, "Reading photos"):
            try:
                keys[name] = key_of(
                    read_pixels(folder / name, preprocessing, LOCAL_LIMITS).tobytes()
                )
            except ImageError as error:
                failures.append(f"{name!r}: {error}")
        examples = "; ".join(failures[:_FAILURES_NAMED])
        if not keys:
            raise SetupError(f"no photo in {folder} can be read. {examples}")
        if failures:
            log.warning("Skipping %d photos that cannot be read: %s", len(failures), examples)
        return cls(folder, preprocessing, list(keys), list(keys.values()))

    def __len__(self) -> int:
        return len(self.names)

    def through(self, network: nn.Module, identity: str, device: torch.device) -> Floats:
        """What `network` makes of each photo. `identity` names it in the cache."""
        return VectorCache(f"image {identity}").vectors(
            self.keys,
            self.names,
            lambda names: self.compute(network, names, device),
            batch_size=4 if device.type == "cpu" else 64,
            description="Embedding photos",
        )

    def missing(self, identity: str) -> list[str]:
        return [self.names[at] for at in VectorCache(f"image {identity}").missing(self.keys)]

    @torch.inference_mode()
    def compute(self, network: nn.Module, names: list[str], device: torch.device) -> Floats:
        pixels = np.stack(
            [read_pixels(self.folder / name, self.preprocessing, LOCAL_LIMITS) for name in names]
        )
        output: Floats = network.to(device)(torch.from_numpy(pixels).to(device)).cpu().numpy()
        return output
