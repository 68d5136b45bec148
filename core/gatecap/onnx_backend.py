"""The in-process backend."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gatecap.arrays import Floats, Ints, Pixels, Tensors
from gatecap.backend import CPU_MAX_PHOTOS, GPU_MAX_PHOTOS, Perception, Step, perceive_in_batches
from gatecap.bundle.folder import MANIFEST, Bundle, graph_file
from gatecap.encoder.cache import Precision, prepare_encoder
from gatecap.errors import SetupError
from gatecap.runtime.cpu_pool import SharedCores
from gatecap.runtime.devices import Device
from gatecap.runtime.joining import Joiner
from gatecap.runtime.sessions import Session
from gatecap.text.vocabulary import SPECIAL_TOKENS


class OnnxBackend:
    def __init__(
        self,
        bundle: Bundle,
        precision: Precision = "auto",
        threads: int = 0,
        device: Device = "cpu",
    ) -> None:
        paths = [bundle.verified(graph_file(name)) for name in bundle.manifest.graph_names[1:]]
        # The graphs after the encoder are too small to gain from more threads.
        open_graph = partial(Session, threads=1, device=device)
        self._decoder = open_graph(paths.pop())  # A device that fails does so before any download.
        on_cpu = device == "cpu"
        with ThreadPoolExecutor(1) as pool:  # Together they take as long to open as the encoder.
            # Fusing a planner's operators delays the start, and gains nothing on a CPU.
            fuse = not (on_cpu and bundle.manifest.lexicon)
            opening = pool.map(partial(open_graph, fuse=fuse), paths)
            path, self.precision = prepare_encoder(bundle, precision, device)
            encoder = SharedCores(path, threads) if on_cpu else Session(path, threads, device)
            middle = list(opening)
        _check_widths(bundle, [*middle, self._decoder])
        self._graphs: list[Session | SharedCores] = [encoder, *middle]
        self.max_photos = CPU_MAX_PHOTOS if on_cpu else GPU_MAX_PHOTOS
        self._extras = bundle.manifest.extra_outputs
        self._joiner = None if on_cpu else Joiner()

    def perceive(self, pixels: Pixels) -> list[Perception]:
        return self._joiner.run(self._perceive, pixels) if self._joiner else self._perceive(pixels)

    def step(self, token: Ints, state: Floats, condition: Floats) -> Step:
        return Step(**self._decoder.run({"token": token, "state": state, "condition": condition}))

    def _perceive(self, pixels: Pixels) -> list[Perception]:
        return perceive_in_batches(self._run, pixels, self.max_photos, self._extras)

    def _run(self, pixels: Pixels) -> Tensors:
        tensors: Tensors = {"pixels": pixels}
        for graph in self._graphs:
            tensors = {**tensors, **graph.run(tensors)}
        return tensors


def _check_widths(bundle: Bundle, sessions: list[Session]) -> None:
    """The model's id vouches for a manifest as exported. This is for one edited on purpose."""
    shapes = {name: shape for session in sessions for name, shape in session.shapes.items()}
    manifest = bundle.manifest
    slots = manifest.lexicon.slots if manifest.lexicon else 0
    widths = [len(x.vocabulary) - slots for x in manifest.fields]
    words = max([len(manifest.widest_vocabulary), *widths])
    checks = [("vocabulary", words, "log_probs", len(SPECIAL_TOKENS) + slots)]
    checks += [] if slots or manifest.wording else [("labels", len(manifest.labels), "scores", 0)]
    for field, listed, output, own in checks:
        width = shapes.get(output, [None])[-1]
        if isinstance(width, int) and width != listed + own:
            raise SetupError(
                f'"{field}" in {bundle.folder / MANIFEST} has {listed:,} entries, but the graphs '
                f"were made for {width - own:,}. Copy or export the bundle again."
            )
