"""A bundle: a manifest and ONNX graphs, laid out as Triton expects them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gatecap.bundle.manifest import ENCODER_SKELETON as ENCODER_SKELETON
from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap.files import cause_of, sha256

DEFAULT_BUNDLE = Path(__file__).parents[1] / "default_model"
MANIFEST = "manifest.json"
ENCODER, DETECTOR, CONDITION, DECODER = "encoder", "detector", "condition", "decoder_step"
# Where the concepts and everyday photos lie in the encoder's space. Only `adapt` reads it.
SPACE = "encoder/space.safetensors"


def graph_file(name: str) -> str:
    return f"{name}/1/model.onnx"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """The bundle in `folder`, or the default model."""
        path = DEFAULT_BUNDLE if folder is None else Path(folder)
        if (path / MANIFEST).is_file():
            manifest = Manifest.read(path / MANIFEST)
            return cls(path, replace(manifest, model_id=manifest.model_id or manifest.derive_id()))
        if (path / "run.json").is_file():
            raise SetupError(
                f"{path} is a training run, not a bundle. "
                f"Export it first: gatecap export {path} --output BUNDLE"
            )
        cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
        raise SetupError(f"{path} is not a model: {cause}. `gatecap export` writes one.")

    @classmethod
    def seal(cls, folder: Path, manifest: Manifest) -> Self:
        """Make a folder of graphs a bundle, by writing the manifest with their checksums."""
        files = sorted([*folder.rglob("*.onnx"), *folder.glob(SPACE)])
        checksums = {path.relative_to(folder).as_posix(): sha256(path) for path in files}
        manifest = replace(manifest, checksums=checksums)
        manifest = replace(manifest, model_id=manifest.derive_id())
        manifest.write(folder / MANIFEST)
        return cls(folder, manifest)

    def has(self, file: str) -> bool:
        return file in self.manifest.checksums

    def verified(self, file: str) -> Path:
        """The path of one of the bundle's files, after checking its content."""
        path = self.folder / file
        if not path.is_file():
            raise SetupError(f"{path} is missing. Copy or export the bundle again.")
        try:
            actual = sha256(path)
        except OSError as error:
            raise SetupError(f"cannot read {path}: {cause_of(error, path)}.") from error
        if actual != self.manifest.checksums.get(file):
            raise SetupError(
                f"{path} does not match its checksum in {MANIFEST}. "
                "Copy or export the bundle again."
            )
        return path
