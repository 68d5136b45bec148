"""What the blocking and the async client share: requests, channel settings, retries and errors."""

import os
import random
import re
import ssl
import time
from io import BufferedIOBase
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import grpc

from gatecap import GatecapError, ImageError, Limits, OptionError, Options, SetupError
from gatecap.errors import ImageTooLargeError
from gatecap.images import ImageSource, encode_thumbnail, open_file
from gatecap.images.limits import read_whole
from gatecap_client.remote.errors import ServerError, UnavailableError
from gatecap_protos.messages import ERROR_KEY, options_to_message
from gatecap_protos.v1 import caption_pb2 as pb

_CHANNEL_OPTIONS = (
    # By default gRPC waits up to two minutes before it looks for a restarted server.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # Use every address that the name resolves to.
    ("grpc.lb_policy_name", "round_robin"),
    # A connection for each channel. Shared, all of them would reach one process of a gateway.
    ("grpc.use_local_subchannel_pool", 1),
)
# The gateway's limits decide. These only keep a stray file from filling the client's memory.
_SENDABLE = Limits(max_bytes=2**30, max_pixels=2**30)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0
_CALLERS_FAULT: dict[object, type[GatecapError]] = {
    "bad_image": ImageError,
    "too_large": ImageTooLargeError,
    "bad_option": OptionError,
}
_TOO_LARGE = re.compile(r"larger than max \((\d+) vs")
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)
_TLS_FOR_KEY = (
    "it has TLS, which protects an API key on its way to another host. To send the key in clear, "
    "pass --no-tls, or tls=False in Python"
)


class Target:
    """A gateway, and how to call it."""

    def __init__(
        self,
        address: str,
        timeout: float,
        retries: int,
        api_key: str | None,
        tls: bool | None,
        ca_file: str | os.PathLike[str] | None,
    ) -> None:
        if not address or address.startswith(("http://", "https://")):
            raise SetupError(f"give the gateway's gRPC address as HOST:PORT, not {address!r}")
        if not timeout > 0 or retries < 0:
            raise SetupError("timeout must be above 0, and retries 0 or more")
        if api_key and not re.fullmatch(r"[!-~]+", api_key):
            raise SetupError("the API key must be printable ASCII with no spaces")
        self.address, self.timeout, self.retries = address, timeout, retries
        self.metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()
        roots = None if ca_file is None else _read_certificates(Path(ca_file))
        is_local = _is_this_machine(address)
        self.tls_for_key = tls is None and not roots and bool(api_key) and not is_local
        encrypted = tls or roots or self.tls_for_key
        self.credentials = grpc.ssl_channel_credentials(roots) if encrypted else None
        # gRPC would send even loopback's calls, with the key and the photos, to `https_proxy`.
        self.options = (*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_local)))


class Attempts:
    """The tries at one call. They share one deadline.

    gRPC's retry policy cannot serve. It stops at five tries and goes by status alone, so it would
    send an image that is too large again, as if the queue were full.
    """

    def __init__(self, target: Target, image: ImageSource | None = None) -> None:
        self._target = target
        self._image = image
        self._deadline = time.monotonic() + target.timeout
        self._failures = 0

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def pause_after(self, failure: grpc.RpcError) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        error = self._explain(failure)
        pause = min(_FIRST_PAUSE * 2 ** min(self._failures, 8), _LONGEST_PAUSE)
        pause *= random.uniform(0.75, 1.25)  # clients refused together should not return together
        self._failures += 1
        tries_left = self._failures <= self._target.retries and pause < self.time_left
        if isinstance(error, UnavailableError) and tries_left:
            return pause
        raise error from None

    def _explain(self, failure: grpc.RpcError) -> GatecapError:
        status, details = failure.code(), failure.details() or ""
        trailers: Any = failure.trailing_metadata() or ()  # of another type in grpc.aio
        code = next((value for key, value in trailers if key == ERROR_KEY), None)
        gateway = f"the gateway at {self._target.address}"
        if code in _CALLERS_FAULT:
            return _name_file(_CALLERS_FAULT[code](details), self._image)
        if code is None and _TOO_LARGE.search(details):
            message = f"the image is over the limit of {gateway}. Raise it with --max-bytes there."
            return _name_file(ImageTooLargeError(message), self._image)
        if status is grpc.StatusCode.DEADLINE_EXCEEDED:
            return UnavailableError(f"{gateway} gave no answer within {self._target.timeout:g} s")
        if code is None and status in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            tls = _TLS_FOR_KEY if self._target.tls_for_key else "both sides agree on TLS"
            return UnavailableError(
                f"cannot reach {gateway}. Check that `gatecap serve` is running, that this is its "
                f"gRPC port, and that {tls}. ({details})"
            )
        if status in _PASSING:
            return UnavailableError(f"{gateway} is unavailable: {details}")
        return ServerError(f"{gateway} answered {status.name}: {details}")


def caption_request(image: ImageSource, options: Options | None) -> pb.CaptionRequest:
    return pb.CaptionRequest(image=_encode(image), options=options_to_message(options or Options()))


def _encode(image: ImageSource) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, BufferedIOBase):
        return read_whole(image)
    if isinstance(image, str | os.PathLike):
        try:
            with open_file(image, _SENDABLE) as opened:
                return read_whole(opened)
        except ImageError as error:
            raise _name_file(error, image) from None
    # At full size and without loss, so that the gateway sees what the library would.
    return encode_thumbnail(image, _SENDABLE.max_pixels, _SENDABLE, "PNG", compress_level=1)


def _name_file(error: GatecapError, image: ImageSource | None) -> GatecapError:
    if isinstance(error, ImageError) and isinstance(image, str | os.PathLike):
        return type(error)(f"{os.fsdecode(image)}: {error}")
    return error


def _is_this_machine(address: str) -> bool:
    """Whether a gRPC address is loopback or a Unix socket. Names are not looked up."""
    if address.startswith(("unix:", "unix-abstract:")) and not re.fullmatch(r".+:\d+", address):
        return True
    host = re.sub(r"^dns:(///)?(?=.+:)|:\d+$", "", address.lower()).strip("[]")
    try:
        number = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host in ("localhost", "localhost.")
    return number.is_loopback or number.is_unspecified  # 0.0.0.0, as a gateway's log may have it


def _read_certificates(path: Path) -> bytes:
    try:
        ssl.create_default_context(cafile=path)  # gRPC would only say that it cannot connect
        return path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read PEM certificates from {path}: {error.strerror}") from error
