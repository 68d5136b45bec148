"""Write a bundle out whole, as a Triton model repository."""

import shutil
from pathlib import Path

from gatecap.bundle.folder import ENCODER, ENCODER_SKELETON, SPACE, Bundle, graph_file
from gatecap.bundle.triton_configs import write_configs
from gatecap.encoder.cache import Precision, prepare_encoder

INT8_ENCODER = "model.int8.onnx"


def write_repository(bundle: Bundle, folder: Path, precision: Precision = "auto") -> Bundle:
    """Fill the empty `folder`. Triton gets the encoder that the library would run here."""
    files = {graph_file(ENCODER): prepare_encoder(bundle, "fp32").path}
    files |= {
        file: bundle.verified(file)
        for file in (ENCODER_SKELETON, SPACE, *map(graph_file, bundle.manifest.graph_names))
        if bundle.has(file) and file not in files
    }
    encoder = prepare_encoder(bundle, precision)
    if encoder.precision == "int8":
        files[f"{ENCODER}/1/{INT8_ENCODER}"] = encoder.path
    for file, source in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / file)
    written = Bundle.seal(folder, bundle.manifest)
    write_configs(written, {ENCODER: INT8_ENCODER} if encoder.precision == "int8" else {})
    return written
