"""The formats of `gatecap caption`."""

from typing import Literal

from gatecap_client.outputs.formats.base import Format, SidecarError, SidecarFormat
from gatecap_client.outputs.formats.coco import Coco
from gatecap_client.outputs.formats.gallery import Gallery
from gatecap_client.outputs.formats.lines import Csv, ImageFolder, JsonLines, Text
from gatecap_client.outputs.formats.text_sidecar import TextSidecar

__all__ = ["Format", "FormatName", "SidecarError", "SidecarFormat", "make_format"]

FormatName = Literal["text", "jsonl", "csv", "coco", "metadata", "sidecar", "xmp", "html"]

_ONE_FILE: dict[FormatName, type[Format]] = {
    "text": Text,
    "jsonl": JsonLines,
    "csv": Csv,
    "coco": Coco,
    "metadata": ImageFolder,
    "html": Gallery,
}


def make_format(name: FormatName, *, trigger: str, keep_suffix: bool) -> Format | SidecarFormat:
    if name == "sidecar":
        return TextSidecar(trigger, keep_suffix=keep_suffix)
    if name == "xmp":
        from gatecap_client.outputs.formats.xmp import (
            XmpSidecar,  # The others need not wait for lxml.
        )

        return XmpSidecar(keep_suffix=keep_suffix)
    return ImageFolder(trigger) if name == "metadata" else _ONE_FILE[name]()
