"""Running what `gatecap export --target gpu` wrote, without a GPU Triton."""

import shutil
from pathlib import Path

import onnx

from gatecap.bundle.folder import Bundle
from gatecap.bundle.triton_configs import FP16_FILE


def half_bundle(exported: Path, folder: Path, change=lambda model: model) -> Path:
    """A copy in which the library runs the FP16 graphs, as Triton would."""
    shutil.copytree(exported, folder)
    for path in folder.rglob(FP16_FILE):
        onnx.save(change(onnx.load(path)), path.with_name("model.onnx"))
    Bundle.seal(folder, Bundle.open(exported).manifest)
    return folder


def moved_to_cpu(exported: Path, folder: Path) -> Path:
    """A copy that a Triton with no GPU loads. Only each config's `kind` differs."""
    shutil.copytree(exported, folder)
    for path in folder.glob("*/config.pbtxt"):
        path.write_text(path.read_text().replace("KIND_GPU", "KIND_CPU"))
    return folder
