"""Fill an encoder skeleton from its publisher's safetensors file, with no torch."""

import logging
import os
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from safetensors import safe_open

from gatecap.errors import SetupError
from gatecap.files import sha256
from gatecap.manifest import WeightSource

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "GATECAP_ENCODER_DIR"
# Keys of an empty initializer's `metadata_props`: the publisher's tensor that fills it, the
# offset into that tensor's elements, and whether the graph holds it transposed.
TENSOR_KEY, OFFSET_KEY, TRANSPOSED_KEY = "gatecap.tensor", "gatecap.offset", "gatecap.transposed"


def fill_skeleton(skeleton: Path, weights: Path, output: Path) -> None:
    model = onnx.load(skeleton)
    with safe_open(weights, framework="numpy") as published:
        for initializer in model.graph.initializer:
            recipe = {entry.key: entry.value for entry in initializer.metadata_props}
            if TENSOR_KEY not in recipe:
                continue
            shape, offset = tuple(initializer.dims), int(recipe[OFFSET_KEY])
            values = published.get_tensor(recipe[TENSOR_KEY]).reshape(-1)
            values = values[offset : offset + np.prod(shape)]
            if TRANSPOSED_KEY in recipe:
                values = values.reshape(shape[::-1]).T
            initializer.raw_data = values.astype("<f4").tobytes()
    output.write_bytes(model.SerializeToString())


def fetch_weights(source: WeightSource) -> Path:
    """The publisher's file, from the user's folder or the hub, checked against its checksum."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, source.file_name)
        if not path.is_file():
            raise SetupError(f"{FOLDER_VARIABLE} is set, but there is no {path}. {_advice(source)}")
    else:
        path = _download(source)
    if sha256(path) != source.sha256:
        raise SetupError(
            f"{path} is not the file that this model was trained with: its SHA-256 should be "
            f"{source.sha256}. Delete it. {_advice(source)}"
        )
    return path


def _download(source: WeightSource) -> Path:
    log.info("Fetching the image encoder's weights, %s (first use only).", source.repository)
    try:
        return Path(hf_hub_download(source.repository, source.file_name, revision=source.revision))
    except Exception as error:  # the hub client raises its HTTP library's errors beside its own
        raise SetupError(
            f"the image encoder's weights are not on this machine, and {source.repository} could "
            f"not be downloaded ({type(error).__name__}). Connect to the network and run again, "
            f"or supply them yourself. {_advice(source)}"
        ) from error


def _advice(source: WeightSource) -> str:
    url = f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{source.file_name}"
    return f"Save {url} in a folder, and set {FOLDER_VARIABLE} to that folder."
