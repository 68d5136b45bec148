"""The folders that bundles are written to. This needs no torch."""

import shutil
from pathlib import Path

from gatecap.bundle.folder import ENCODER, ENCODER_SKELETON, MANIFEST, SPACE, Bundle, graph_file
from gatecap.bundle.manifest import ENSEMBLE
from gatecap.bundle.signatures import read_signatures
from gatecap.errors import SetupError


def copy_slim(bundle: Bundle, folder: Path) -> None:
    encoder = ENCODER_SKELETON if bundle.has(ENCODER_SKELETON) else graph_file(ENCODER)
    graphs = map(graph_file, bundle.manifest.graph_names[1:])
    for file in (encoder, *graphs, *filter(bundle.has, [SPACE])):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(bundle.verified(file), folder / file)
    read_signatures(Bundle.seal(folder, bundle.manifest))  # refuses graphs that do not fit


def check_replaceable(output: Path, overwrite: bool) -> None:
    if output.exists() and not output.is_dir():
        raise SetupError(f"{output} is a file. --output takes a folder.")
    present = {path.name for path in output.iterdir()} if output.is_dir() else set()
    try:
        graphs = Bundle.open(output).manifest.graph_names
    except SetupError:  # it may hold only configs, as model_repository/ does in a new clone
        graphs = Bundle.open().manifest.graph_names
    if others := sorted(present - {MANIFEST, ENSEMBLE, *graphs}):
        raise SetupError(
            f"{output} holds {others[0]!r}, which is no part of a bundle. Choose a new folder."
        )
    if present and not overwrite:
        raise SetupError(f"{output} already holds a bundle. Pass --overwrite to replace it.")
