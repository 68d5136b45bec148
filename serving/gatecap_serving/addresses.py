"""Hosts, ports and listening sockets."""

import socket
import sys

from gatecap import SetupError


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, option: str, *, shared: bool = False) -> socket.socket:
    """`option` is the flag that chose the port. Linux spreads a `shared` one's connections."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, reuse_port=shared
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (while attempting")[0]
        raise SetupError(
            f"cannot listen on {join_address(host, port)}: {cause.lower()}. "
            f"Choose another {option} or --host."
        ) from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def reserve(host: str, port: int, option: str) -> socket.socket:
    """Keep a port for listeners that will share it, and from any gateway that starts meanwhile."""
    with listen(host, port, option) as alone:
        holder, address = socket.socket(alone.family), alone.getsockname()
    if sys.platform == "linux":  # `Settings` refuses several processes elsewhere
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    # On only for the bind, which the closed connections of an earlier gateway would prevent.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(address)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return holder


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
