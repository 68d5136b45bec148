"""The formats of `gatecap caption`."""

from pathlib import Path
from typing import Literal

from gatecap_client.outputs.formats.base import Format, SidecarError, SidecarFormat
from gatecap_client.outputs.formats.coco import Coco
from gatecap_client.outputs.formats.gallery import Gallery
from gatecap_client.outputs.formats.lines import ImageFolder, JsonLines, Text
from gatecap_client.outputs.formats.table import Csv
from gatecap_client.outputs.formats.text_sidecar import TextSidecar

__all__ = ["Format", "FormatName", "SidecarError", "SidecarFormat", "implied_format", "make_format"]

FormatName = Literal["text", "jsonl", "csv", "coco", "metadata", "sidecar", "xmp", "html"]

_ONE_FILE: dict[FormatName, type[Format]] = {
    "text": Text,
    "jsonl": JsonLines,
    "csv": Csv,
    "coco": Coco,
    "metadata": ImageFolder,
    "html": Gallery,
}
_IMPLIED: dict[str, FormatName] = {
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".json": "coco",
    ".html": "html",
}


def implied_format(output: Path | None) -> FormatName:
    return _IMPLIED.get(output.suffix.lower(), "text") if output else "text"


def make_format(
    name: FormatName, *, trigger: str = "", keep_suffix: bool = False, suffix: str = ""
) -> Format | SidecarFormat:
    if name == "sidecar":
        return TextSidecar(trigger, keep_suffix=keep_suffix, suffix=suffix)
    if name == "xmp":
        from gatecap_client.outputs.formats.xmp import (
            XmpSidecar,  # The others need not wait for lxml.
        )

        return XmpSidecar(keep_suffix=keep_suffix)
    return ImageFolder(trigger) if name == "metadata" else _ONE_FILE[name]()
