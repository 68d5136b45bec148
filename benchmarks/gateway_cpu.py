"""The gateway's own CPU time for a caption, in front of a real Triton whose encoder is free.

It stands for a GPU that is never the bottleneck. Triton has the configs of `export --target gpu`
and the real decoder, but its other graphs only look up what the real ones gave for each photo.
"""

import argparse
import asyncio
import shutil
import sys
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import grpc
import httpx
import numpy as np
import onnx
import psutil
from numpy.typing import NDArray

from gatecap import Captioner, GatecapError
from gatecap.arrays import Pixels
from gatecap.bundle.folder import DECODER, ENCODER, Bundle, graph_file
from gatecap.bundle.manifest import ENSEMBLE
from gatecap.bundle.signatures import read_signatures
from gatecap.bundle.triton_configs import write_configs
from gatecap.images import read_pixels
from gatecap.onnx_backend import OnnxBackend
from gatecap_protos.v1.caption_pb2 import CaptionRequest
from gatecap_protos.v1.caption_pb2_grpc import CaptionServiceStub
from gatecap_serving.triton.launcher import LocalTriton
from serving import Gateway, gateway, sample_photos

# Processes, and clients. Each client has a connection of its own, and one photo in flight.
ROWS = ((1, 1), (1, 64), (2, 128))
ROUNDS = 5
CHANNEL_OPTIONS = (("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0))
IMAGE_METRIC = 'gatecap_stage_cpu_seconds_total{stage="read_image"}'


def write_free_bundle(bundle: Bundle, pixels: Pixels, folder: Path) -> None:
    seen = OnnxBackend(bundle, threads=1).perceive(pixels)
    tables = {name: np.stack([x.extras[name] for x in seen]) for name in seen[0].extras} | {
        "condition": np.stack([x.condition for x in seen]),
        "scores": np.stack([x.scores for x in seen]),
        "familiarity": np.array([[x.familiarity or 0] for x in seen], np.float32),
    }
    signatures, size = read_signatures(bundle), pixels.shape[1]
    # A photo is known by its middle line.
    save_graph(
        folder / graph_file(ENCODER),
        f"""(uint8[N,{size},{size},3] pixels) => (int64[N,1] row) {{
            line = Gather<axis=1>(pixels, middle)
            cast = Cast<to=1>(line)
            apart = Sub(cast, lines)
            distance = ReduceL1<keepdims=0>(apart, axes)
            row = ArgMin<axis=1>(distance)
        }}""",
        middle=np.array([size // 2]),
        lines=pixels[:, size // 2].astype(np.float32),
        axes=np.array([2, 3]),
    )
    # The last graph gives all that the gateway gets. The rest are there to have their configs read.
    given = signatures[ENSEMBLE].outputs
    types = ("int64" if x.data_type == "TYPE_INT64" else "float" for x in given)
    outputs = (f"{t}{['N', *x.dims]} {x.name}" for t, x in zip(types, given, strict=True))
    *between, last, _ = bundle.manifest.graph_names[1:]
    for name in between:
        save_graph(
            folder / graph_file(name), "(int64[N,1] row) => (int64[N,1] y) { y = Identity(row) }"
        )
    save_graph(
        folder / graph_file(last),
        f"""(int64[N,1] row) => ({", ".join(outputs).replace("'", "")}) {{
            {" ".join(f"{x.name} = GatherND({x.name}_table, row)" for x in given)}
        }}""",
        **{f"{x.name}_table": tables[x.name] for x in given},
    )
    shutil.copytree(bundle.folder / DECODER, folder / DECODER)
    write_configs(Bundle.seal(folder, replace(bundle.manifest, encoder_source=None)), {}, "gpu")
    for config in folder.glob("*/config.pbtxt"):
        config.write_text(config.read_text().replace("KIND_GPU", "KIND_CPU"))


def save_graph(path: Path, text: str, **initializers: NDArray[np.generic]) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> graph {text}')
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    path.parent.mkdir(parents=True)
    onnx.save(model, path)


def cpu_seconds(pid: int) -> NDArray[np.float64]:
    """Of each of the gateway's processes, in user and kernel mode, over all its threads."""
    first = psutil.Process(pid)
    return np.array([sum(x.cpu_times()[:2]) for x in (first, *first.children())])


def image_seconds(url: str) -> float:
    """The part of that which went on decoding and resizing images."""
    lines = httpx.get(f"{url}/metrics", trust_env=False).text.splitlines()
    return next(float(x.split()[-1]) for x in lines if x.startswith(IMAGE_METRIC))


async def measure(
    running: Gateway, expected: dict[bytes, str], clients: int, count: int
) -> tuple[float, ...]:
    """Medians of CPU seconds a caption: the image's, the rest, and the busiest process's."""

    async def send(count: int) -> None:
        async def send_until_done(channel: grpc.aio.Channel) -> None:
            # Not `AsyncClient`, whose records would take CPU from the gateway.
            call = CaptionServiceStub(channel).Caption
            for photo in work:
                if (text := (await call(CaptionRequest(image=photo))).text) != expected[photo]:
                    raise AssertionError(f"{text!r} is not the library's {expected[photo]!r}")

        work = islice(cycle(expected), count)
        await asyncio.gather(*map(send_until_done, connected))

    rounds = []
    async with AsyncExitStack() as stack:
        connected = [
            await stack.enter_async_context(
                grpc.aio.insecure_channel(running.grpc, CHANNEL_OPTIONS)
            )
            for _ in range(clients)
        ]
        await send(2 * clients)  # warm up
        for _ in range(ROUNDS):
            image_before, before = image_seconds(running.http), cpu_seconds(running.pid)
            await send(count)
            spent = (cpu_seconds(running.pid) - before) / count
            image = (image_seconds(running.http) - image_before) / count
            rounds.append((image, spent.sum() - image, spent.max()))
    return tuple(map(median, zip(*rounds, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a bundle (default: the default model)")
    parser.add_argument("--requests", type=int, default=8, help="for each client in a round")
    arguments = parser.parse_args()

    bundle, photos = Bundle.open(arguments.model), sample_photos()
    pixels = np.stack([read_pixels(photo, bundle.manifest.preprocessing) for photo in photos])
    print(f"{bundle.manifest.model_id}, over gRPC, in ms of CPU time a caption\n")
    print("| Processes | Clients | Image | The gateway's own | Captions/s, at a core each |")
    print("|--:|--:|--:|--:|--:|", flush=True)
    with TemporaryDirectory() as scratch:
        write_free_bundle(bundle, pixels, folder := Path(scratch))
        captioner = Captioner.load(folder, precision="fp32")
        expected = {photo: captioner.caption(photo).text for photo in photos}
        with LocalTriton(folder) as triton:
            for processes, clients in ROWS:
                flags = (f"--triton={triton.address}", f"--processes={processes}")
                count = arguments.requests * max(clients, 5)
                with gateway(folder, flags) as running:
                    image, own, busiest = asyncio.run(measure(running, expected, clients, count))
                print(
                    f"| {processes} | {clients} | {1000 * image:.1f} | {1000 * own:.1f} "
                    f"| {1 / busiest:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    try:
        main()
    except GatecapError as error:
        sys.exit(f"gatecap: {error}")
