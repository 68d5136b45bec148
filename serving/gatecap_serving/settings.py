"""What the operator chose."""

import re
import socket
import sys
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from gatecap import Limits, SetupError
from gatecap.encoder.cache import Precision
from gatecap.runtime.devices import Device


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `gatecap serve`, whose help describes them."""

    model: Path | None = None
    triton: str | None = None
    start_triton: bool = False
    device: Device = "cpu"
    precision: Precision = "auto"
    threads: int = 0
    processes: int = 1
    host: str = "127.0.0.1"
    grpc_port: int = 50051
    http_port: int = 8080
    limits: Limits = field(default_factory=Limits)
    max_queue: int = 256
    max_queue_bytes: int = 2 * 2**30
    upload_timeout: float = 60.0
    drain_delay: float = 0.25
    drain_timeout: float = 25.0
    api_key: str | None = field(default=None, repr=False)
    no_auth: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    cors_origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "cors_origins", tuple(map(_as_origin, self.cors_origins)))
        if self.processes > 1 and sys.platform != "linux":
            raise SetupError(
                "--processes needs Linux, which alone spreads a port's connections over "
                "processes. Run several gateways on ports of their own, behind a proxy"
            )
        if self.triton is not None and self.start_triton:
            raise SetupError("pass --triton or --start-triton, not both")
        if self.device != "cpu" and (self.triton is not None or self.start_triton):
            raise SetupError(
                "--device is for the embedded model. For Triton on a GPU, give NVIDIA's container "
                "the output of `gatecap export --target gpu`, and pass only --triton"
            )
        if self.triton is not None and not re.fullmatch(r"[^/\s]+:[0-9]+", self.triton):
            raise SetupError(f"--triton takes a gRPC address as HOST:PORT, not {self.triton!r}")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise SetupError("TLS needs both --tls-cert and --tls-key")
        # An empty key is most likely a secret that failed to load, not a wish for no key.
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise SetupError("the API key must be printable ASCII with no spaces, and not empty")
        if self.api_key is not None and self.no_auth:
            raise SetupError("--no-auth contradicts the key in --api-key or GATECAP_API_KEY")
        if self.api_key is None and not self.no_auth and not _is_loopback(self.host):
            raise SetupError(
                f"--host {self.host} is not loopback, so others could use this gateway. Set "
                "GATECAP_API_KEY to require a key, or pass --no-auth to serve anyone who reaches it"
            )
        if self.grpc_port == self.http_port != 0:
            raise SetupError(f"--grpc-port and --http-port are both {self.grpc_port}")
        if self.max_queue_bytes < 2 * self.limits.max_bytes:
            raise SetupError(
                "--max-queue-bytes must be at least twice --max-bytes, "
                "to hold the largest image in base64"
            )

    @property
    def ports(self) -> tuple[tuple[int, str], ...]:
        """Both ports, each with the flag that chose it."""
        return (self.grpc_port, "--grpc-port"), (self.http_port, "--http-port")


def _is_loopback(host: str) -> bool:
    """Whether every address that the name stands for is loopback."""
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"--host {host!r} is no address or known name") from error
    return all(ip_address(address[0]).is_loopback for *_, address in found)


def _as_origin(url: str) -> str:
    """The origin as a browser sends it, since origins are compared letter for letter."""
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+/?", url.lower()):
        raise SetupError(
            f"--cors-origin takes an origin with no path, such as https://example.com:3000, "
            f"or * for every site. {url!r} is neither"
        )
    return re.sub(r"^(http://.+):80$|^(https://.+):443$", r"\1\2", url.lower().rstrip("/"))
