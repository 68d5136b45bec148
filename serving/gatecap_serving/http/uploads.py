"""Reading a request's body within the limits, and noticing when its sender leaves."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from io import BytesIO
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from gatecap.errors import ImageTooLargeError
from gatecap_serving.failures import HungUpError
from gatecap_serving.service import Service

_T = TypeVar("_T")


@asynccontextmanager
async def received(request: Request, service: Service, most: int) -> AsyncIterator[bytes]:
    """The body, of at most `most` bytes. It counts against the queue until the block ends."""

    def check_size(size: int) -> None:
        if size > most:
            raise ImageTooLargeError(
                f"the image is over the limit of {service.settings.limits.max_bytes:,} bytes. "
                "Raise it with --max-bytes."
            )

    declared = int(request.headers.get("content-length", 0))
    check_size(declared)
    service.check_room(declared)
    with service.admission.bytes.hold() as take, BytesIO() as body:
        try:
            async with service.upload_deadline():
                async for chunk in request.stream():
                    check_size(body.tell() + len(chunk))
                    take(len(chunk))
                    body.write(chunk)
        except ClientDisconnect:
            raise HungUpError from None
        yield body.getvalue()


async def unless_hung_up(request: Request, work: Coroutine[Any, Any, _T]) -> _T:
    """Drop `work` if the client leaves first. The body must have been read."""
    working = asyncio.create_task(work)
    leaving = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HungUpError
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
        del working  # or an error and this frame would keep each other, and the image, alive
