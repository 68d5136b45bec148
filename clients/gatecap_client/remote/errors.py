"""Failures of the gateway, as opposed to those of one image or option."""

from gatecap import GatecapError


class ServerError(GatecapError):
    """The gateway refused the call or failed at it."""


class UnavailableError(ServerError):
    """The gateway is unreachable, not ready, overloaded or late. A later call may succeed."""
