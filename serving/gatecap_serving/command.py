"""`gatecap serve`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gatecap import Limits
from gatecap.encoder.cache import Precision
from gatecap.runtime.devices import Device
from gatecap_serving.settings import Settings

app = typer.Typer(add_completion=False)

_DEFAULT = Settings()
_KEY_VARIABLE = "GATECAP_API_KEY"
_MODEL, _NETWORK, _LIMITS = "Model", "Network", "Limits"


def _option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


@app.command()
def serve(
    model: Annotated[
        Path | None,
        _option(_MODEL, "A bundle, in place of the default model. Reloaded when it changes."),
    ] = None,
    triton: Annotated[
        str | None, _option(_MODEL, "Run the graphs on this Triton.", metavar="HOST:PORT")
    ] = None,
    start_triton: Annotated[
        bool, _option(_MODEL, "Install and start a local Triton.", "--start-triton")
    ] = False,
    device: Annotated[
        Device, _option(_MODEL, "For the embedded model. cuda needs a GPU and the gpu extra.")
    ] = _DEFAULT.device,
    precision: Annotated[
        Precision, _option(_MODEL, "auto uses int8, or FP16 on a GPU, if that agrees with fp32.")
    ] = _DEFAULT.precision,
    threads: Annotated[
        int, _option(_MODEL, "Threads for the encoder. 0 uses every core that it may.", min=0)
    ] = _DEFAULT.threads,
    processes: Annotated[
        int, _option(_NETWORK, "Processes that share the ports and the limits. Linux only.", min=1)
    ] = _DEFAULT.processes,
    host: Annotated[
        str,
        _option(_NETWORK, "Listen here. Beyond loopback, it needs a key.", metavar="ADDRESS"),
    ] = _DEFAULT.host,
    grpc_port: Annotated[
        int, _option(_NETWORK, "0 picks a free port.", min=0, max=65535)
    ] = _DEFAULT.grpc_port,
    http_port: Annotated[
        int, _option(_NETWORK, "0 picks a free port.", min=0, max=65535)
    ] = _DEFAULT.http_port,
    api_key: Annotated[
        str | None,
        _option(_NETWORK, f"Require this key. {_KEY_VARIABLE} hides it from ps.", metavar="KEY"),
    ] = None,
    no_auth: Annotated[
        bool, _option(_NETWORK, "Serve anyone who can reach --host, with no key.", "--no-auth")
    ] = False,
    tls_cert: Annotated[
        Path | None, _option(_NETWORK, "A PEM certificate chain, for TLS on both ports.")
    ] = None,
    tls_key: Annotated[Path | None, _option(_NETWORK, "The certificate's PEM key.")] = None,
    cors_origin: Annotated[
        list[str] | None,
        _option(_NETWORK, "Let this site's pages call the gateway. Repeatable.", metavar="URL"),
    ] = None,
    max_bytes: Annotated[
        int, _option(_LIMITS, "The largest image file.", min=1, max=2**30)
    ] = _DEFAULT.limits.max_bytes,
    max_pixels: Annotated[
        int, _option(_LIMITS, "The most pixels in an image.", min=1)
    ] = _DEFAULT.limits.max_pixels,
    max_memory: Annotated[
        int, _option(_LIMITS, "The most bytes for all the images being decoded.", min=1)
    ] = _DEFAULT.limits.max_memory,
    max_queue: Annotated[
        int, _option(_LIMITS, "The most photos waiting or being captioned.", min=1)
    ] = _DEFAULT.max_queue,
    max_queue_bytes: Annotated[
        int, _option(_LIMITS, "The most bytes of requests to hold.", min=1)
    ] = _DEFAULT.max_queue_bytes,
    upload_timeout: Annotated[
        float, _option(_LIMITS, "Seconds for a request to arrive.", min=0.1)
    ] = _DEFAULT.upload_timeout,
    drain_delay: Annotated[
        float, _option(_LIMITS, "Seconds to go on serving after SIGTERM, while not ready.", min=0)
    ] = _DEFAULT.drain_delay,
    drain_timeout: Annotated[
        float, _option(_LIMITS, "Seconds for requests to finish after that.", min=0)
    ] = _DEFAULT.drain_timeout,
) -> None:
    """Run the gRPC and HTTP gateway."""
    settings = Settings(
        model=model,
        triton=triton,
        start_triton=start_triton,
        device=device,
        precision=precision,
        threads=threads,
        processes=processes,
        host=host,
        grpc_port=grpc_port,
        http_port=http_port,
        limits=Limits(max_bytes=max_bytes, max_pixels=max_pixels, max_memory=max_memory),
        max_queue=max_queue,
        max_queue_bytes=max_queue_bytes,
        upload_timeout=upload_timeout,
        drain_delay=drain_delay,
        drain_timeout=drain_timeout,
        # Typer's own `envvar` takes an empty variable for an absent one.
        api_key=os.environ.get(_KEY_VARIABLE) if api_key is None else api_key,
        no_auth=no_auth,
        tls_cert=tls_cert,
        tls_key=tls_key,
        cors_origins=tuple(cors_origin or ()),
    )
    # Read as gRPC loads. By default it writes a line for every failed TLS handshake.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    # --help should not wait for the servers' imports.
    if sys.platform == "linux" and processes > 1:
        from gatecap_serving.processes import run
    else:
        from gatecap_serving.gateway import run
    run(settings)
