"""The `gatecap` command and the client for a running gateway."""

from importlib import import_module
from typing import TYPE_CHECKING

from gatecap_client.remote.errors import ServerError, UnavailableError

if TYPE_CHECKING:
    from gatecap_client.remote.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client", "ServerError", "UnavailableError"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import the clients on first use, so that a local caption does not wait for gRPC."""
        if name in __all__:
            return getattr(import_module("gatecap_client.remote.client"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
