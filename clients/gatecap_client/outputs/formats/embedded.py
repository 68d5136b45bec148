"""The description and keywords inside a photo, from its XMP, IPTC and EXIF."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from gatecap.images.formats import HEADER_SIZE, identify
from gatecap_client.outputs.formats.base import SidecarError
from gatecap_client.outputs.formats.xmp_packet import (
    ALT_TEXT,
    DEFAULT_LANGUAGE,
    DESCRIPTION,
    EXIF_DESCRIPTION,
    KEYWORD_FIELDS,
    SUBJECT,
    Packet,
)

_IPTC_CAPTION, _IPTC_KEYWORDS = (2, 120), (2, 25)
_EXIF_DESCRIPTION, _WINDOWS_KEYWORDS = ExifTags.Base.ImageDescription, ExifTags.Base.XPKeywords
_SEARCHED_BYTES = 16 * 2**20
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# What cameras and phones write where the photographer wrote nothing.
_STOCK_TEXT = re.compile(
    r"""\W*
    | ((olympus|(konica\ )?minolta|samsung|sanyo|kodak|leica|ge|benq)\ )?digital\ (still\ )?camera
    | sony\ dsc | samsung(\ csc|\ camera\ pictures)? | <(samsung|kenox|digimax|vluu)\b.*>
    | dcim([\\/]\d{3}\w+([\\/][\w.]*)?)? | exif_jpeg_\w+ | default
    | (oplus|oppo)_\d+ | (?-i: dav | cof | sdr | mde | rhdr | ptr | rpt | fbt | btr )""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Embedded:
    """A photo's own texts and keywords, by XMP field. A camera's stock text is left out."""

    texts: dict[str, dict[str, str]] = field(default_factory=dict)  # in each language
    keywords: dict[str, list[str]] = field(default_factory=dict)
    exif_description: str = ""  # even if it is stock text


def is_stock_text(text: str) -> bool:
    # An emoji is no word character, but somebody typed it.
    return text.isascii() and bool(_STOCK_TEXT.fullmatch(text.strip()))


def read_embedded(photo: Path) -> Embedded:
    """No pixel is decoded. What is damaged is passed over, as a photo manager would."""
    xmp: bytes | None = None
    exif: dict[int, object] = {}
    iptc: dict[tuple[int, int], bytes | list[bytes]] = {}
    # On damaged data, Pillow raises nearly any type.
    with suppress(Exception), photo.open("rb") as file:
        header, xmp = file.read(HEADER_SIZE), _find_packet(file)
        with identify(header).open(file) as image:
            xmp = image.info.get("xmp") or xmp
            with suppress(Exception):
                iptc = IptcImagePlugin.getiptcinfo(cast(ImageFile.ImageFile, image)) or {}
            tags = Image.Image.getexif(image)  # A PNG's own method would decode it.
            exif = {tag: tags.get(tag) for tag in (_EXIF_DESCRIPTION, _WINDOWS_KEYWORDS)}
    packet = Packet(None)
    with suppress(SidecarError):
        packet = Packet(xmp.encode() if isinstance(xmp, str) else xmp)

    exif_description = "".join(_strings(exif.get(_EXIF_DESCRIPTION)))
    older = [*packet.values(EXIF_DESCRIPTION), *_strings(iptc.get(_IPTC_CAPTION)), exif_description]
    descriptions = [
        packet.texts(DESCRIPTION),
        *({DEFAULT_LANGUAGE: text.strip()} for text in older),
    ]
    texts = {
        DESCRIPTION: next(filter(None, map(_without_stock_text, descriptions)), {}),
        ALT_TEXT: packet.texts(ALT_TEXT),
    }
    keywords = {name: packet.values(name) for name in KEYWORD_FIELDS}
    windows = exif.get(_WINDOWS_KEYWORDS)
    windows_text = windows.decode("utf-16-le", "ignore") if isinstance(windows, bytes) else ""
    flat = [*_strings(iptc.get(_IPTC_KEYWORDS)), *_NOT_XML.sub("", windows_text).split(";")]
    keywords[SUBJECT] += filter(None, map(str.strip, flat))
    return Embedded(texts, keywords, exif_description)


def _find_packet(file: BinaryIO) -> bytes | None:
    """XMP is made to be found by its tags. Pillow misses it in a GIF, or late in a PNG."""
    end = b"</x:xmpmeta>"
    # A scan of gigabytes is not read whole. Its packet lies near its start or its end.
    length = file.seek(0, os.SEEK_END)
    for offset in sorted({0, max(0, length - _SEARCHED_BYTES)}):
        file.seek(offset)
        data = file.read(min(length, _SEARCHED_BYTES))
        if (start := data.find(b"<x:xmpmeta")) >= 0 and (stop := data.find(end, start)) >= 0:
            return data[start : stop + len(end)]
    return None


def _without_stock_text(texts: dict[str, str]) -> dict[str, str]:
    return {language: text for language, text in texts.items() if not is_stock_text(text)}


def _strings(value: object) -> list[str]:
    """EXIF and IPTC rarely name their encoding. It is UTF-8 today, and was Windows-1252."""
    if isinstance(value, list | tuple):
        return [text for item in value for text in _strings(item)]
    data = value.encode("latin-1") if isinstance(value, str) else value  # as Pillow decoded it
    if not isinstance(data, bytes):
        return []
    data = data.partition(b"\0")[0]
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return [_NOT_XML.sub("", text)]
