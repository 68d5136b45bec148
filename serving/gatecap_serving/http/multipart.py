"""The image and the fields of a multipart/form-data body."""

from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from gatecap.options import MAX_BANNED
from gatecap_serving.failures import BadRequestError
from gatecap_serving.service import ENVELOPE_BYTES

_MAX_FIELDS = MAX_BANNED + 10


class Form(NamedTuple):
    image: bytes
    file_name: str
    fields: list[tuple[str, str]]


def parse_form(content_type: str, body: bytes) -> Form:
    """The one file is the image, whatever its field is called. Nothing goes to disk."""
    files: list[File] = []
    fields: list[tuple[str, str]] = []
    ended: list[bool] = []

    def on_file(file: File) -> None:
        if files:
            raise BadRequestError("the form has several files. Send one image in each request.")
        files.append(file)

    def on_field(field: Field) -> None:
        name, value = _text(field.field_name), field.value or b""
        if len(value) > ENVELOPE_BYTES and name not in ("prefix", "banned"):  # see Options
            raise BadRequestError(f'the field "{name}" is too long. An image needs a filename.')
        if len(fields) == _MAX_FIELDS:
            raise BadRequestError(f"the form has over {_MAX_FIELDS} fields")
        fields.append((name, _text(value)))

    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        parser = FormParser(
            "multipart/form-data",
            on_field,
            on_file,
            on_end=lambda: ended.append(True),
            boundary=boundary,
            config={"MAX_MEMORY_FILE_SIZE": len(body)},
        )
        parser.write(body)
        parser.finalize()
        if not ended:
            raise BadRequestError("the multipart body is cut short")
        if not files:
            raise BadRequestError("the form has no file. Send the image as a part with a filename.")
        content = files[0].file_object
        content.seek(0)
        return Form(content.read(), _text(files[0].file_name), fields)
    except (FormParserError, ValueError) as error:
        raise BadRequestError(f"the body is not valid multipart/form-data: {error}") from None
    finally:
        for file in files:
            file.close()


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")
