"""Have glibc give freed memory back, so that a burst of large photos leaves no mark."""

import asyncio
import ctypes
import platform
from collections.abc import Callable

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_TRIM_EVERY = 1.0


def return_large_blocks() -> None:
    """Left alone, glibc learns to keep freed blocks of up to 32 MiB, in a heap for each thread.

    One heap is kept for ordinary photos and batches, since fresh pages cost more than decoding
    into them. `trim_while` empties it.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


async def trim_while(idle: Callable[[], bool]) -> None:
    """gRPC receives a large message in many small blocks, which leave holes in the heap."""
    while _GLIBC:
        await asyncio.sleep(_TRIM_EVERY)
        if idle():
            await asyncio.to_thread(_GLIBC.malloc_trim, 0)
