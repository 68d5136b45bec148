"""How many connections each port holds, and how long one may keep the gateway waiting."""

import sys
from typing import NamedTuple

from gatecap_serving.settings import Settings

_HEADER_TIMEOUT = 10.0
_MAX_PER_PORT = 10_000
# The most that every macOS grants. Shells there start with 256, and on Linux with 1,024.
_WANTED_FILES = 10_240


class ConnectionLimits(NamedTuple):
    per_port: int
    # Seconds for a new connection's handshakes and, over HTTP, its first request's headers.
    header_timeout: float
    # Longer than the 60 s of common proxies, or they would reuse a connection as we close it.
    keep_alive: float = 75.0


def claim_limits(settings: Settings) -> ConnectionLimits:
    """Raise the process's limit on open files, and share it between both ports and the rest."""
    header_timeout = min(_HEADER_TIMEOUT, settings.upload_timeout)
    if sys.platform == "win32":  # which has no such limit on sockets
        return ConnectionLimits(_MAX_PER_PORT, header_timeout)
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = max(soft, min(hard, _WANTED_FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return ConnectionLimits(min(files // 3, _MAX_PER_PORT // settings.processes), header_timeout)
