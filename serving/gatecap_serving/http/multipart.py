"""The image and the fields of a multipart/form-data body."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from gatecap.options import MAX_BANNED
from gatecap_serving.failures import BadRequestError

_MAX_FIELDS = MAX_BANNED + 10
_SLICE = 2**16


class Form(NamedTuple):
    image: bytes
    file_name: str
    fields: list[tuple[str, str]]


class _Parser(MultiPartParser):
    """`Request.form` would put photos on disk, and take a form that is cut short for whole."""

    spool_max_size = 0
    ended = False

    def on_end(self) -> None:
        self.ended = True


async def parse_form(content_type: str, body: bytes) -> Form:
    """The one file is the image, whatever its field is called."""

    async def slices() -> AsyncGenerator[bytes, None]:
        for start in range(0, len(body), _SLICE):
            yield body[start : start + _SLICE]
            await asyncio.sleep(0)  # other requests get their turns

    headers = Headers({"Content-Type": content_type})
    parser = _Parser(headers, slices(), max_fields=_MAX_FIELDS, max_part_size=len(body))
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise BadRequestError(f"the body is not valid multipart/form-data: {error}") from None
    try:
        files = [value for _, value in form.multi_items() if not isinstance(value, str)]
        if not parser.ended:
            raise BadRequestError("the multipart body is cut short")
        if not files:
            raise BadRequestError("the form has no file. Send the image as a part with a filename.")
        if len(files) > 1:
            raise BadRequestError("the form has several files. Send one image in each request.")
        fields = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        return Form(await files[0].read(), files[0].filename or "", fields)
    finally:
        await form.close()
