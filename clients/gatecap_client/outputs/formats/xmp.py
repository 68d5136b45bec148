"""XMP sidecars for photo managers: description, alt text and keywords."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from gatecap import Caption
from gatecap.display import alt_text, as_sentence
from gatecap.images.formats import RAW_SUFFIXES
from gatecap_client.escaping import json_line, printable
from gatecap_client.outputs.formats.base import SidecarFormat, keywords_of
from gatecap_client.outputs.formats.embedded import Embedded, is_stock_text, read_embedded
from gatecap_client.outputs.formats.xmp_packet import (
    ALT_TEXT,
    CAPTION_WRITER,
    DEFAULT_LANGUAGE,
    DESCRIPTION,
    EXIF_DESCRIPTION,
    HIERARCHY,
    KEYWORD_FIELDS,
    SUBJECT,
    TAGS_LIST,
    Packet,
)

WRITER = "gatecap (machine-written)"
_SEPARATORS = {TAGS_LIST: "/", HIERARCHY: "|"}
_OUR_TEXTS, _OUR_KEYWORDS = ("text", "alt", "texts_inside"), ("keywords", "keywords_inside")

Keyword = tuple[str, ...]  # its levels, such as ("Places", "Alaska")


class XmpSidecar(SidecarFormat):
    """Fills the fields that are empty or that gatecap filled, and leaves the rest as they are.

    Managers lay a sidecar over the photo, so what the owner wrote inside the photo is carried in.
    """

    suffix = ".xmp"
    holds_only_the_caption = False
    has_sentence = True

    def names(self, photo: Path) -> list[Path]:
        """A manager that already keeps `a.jpg.xmp` would not read `a.xmp`."""
        names = super().names(photo)
        for name in reversed(names):
            for spelling in (name, name.with_suffix(".XMP")):
                if spelling.exists():
                    return [spelling, *names[names.index(name) + 1 :]]
        return names

    def hides(self, sidecar: Path, photo: Path) -> Path | None:
        """Immich reads `a.xmp` only if there is no `a.jpg.xmp`."""
        short = (photo.with_suffix(suffix) for suffix in (".xmp", ".XMP"))
        return next(filter(Path.is_file, short), None) if sidecar.stem == photo.name else None

    def is_shared(self, sidecar: Path) -> bool:
        """`a.xmp` is also that of a camera raw file beside `a.jpg`."""
        suffixes = (*RAW_SUFFIXES, *map(str.upper, RAW_SUFFIXES))
        return any(os.path.lexists(sidecar.with_suffix(suffix)) for suffix in suffixes)

    def render(
        self,
        caption: Caption,
        photo: Path,
        existing: bytes | None,
        ours: Sequence[bytes],
        *,
        by_model: bool,
    ) -> bytes:
        embedded, earlier = read_embedded(photo), _earlier(ours, _OUR_KEYWORDS)
        # A keyword that was there before is not ours to remove later.
        before = _parse_keywords(_lists(Packet(existing))) + _parse_keywords(embedded.keywords)
        taken = {levels[-1].casefold() for levels in before if levels[-1] not in earlier}
        sure = map(printable, keywords_of(caption))
        texts_inside = {text for texts in embedded.texts.values() for text in texts.values()}
        return json_line(
            {
                "text": [printable(as_sentence(caption))] if caption.text else [],
                "alt": [printable(alt_text(caption))] if caption.text else [],
                "by_model": by_model,
                "keywords": [label for label in sure if label.casefold() not in taken],
                "embedded": asdict(embedded),
                # What ExifTool has copied from our sidecar into the photo is still ours.
                "texts_inside": sorted(texts_inside & _earlier(ours, _OUR_TEXTS)),
                "keywords_inside": sorted(earlier.intersection(embedded.keywords[SUBJECT])),
            }
        )

    def text(self, existing: bytes) -> str:
        return Packet(existing).texts(DESCRIPTION).get(DEFAULT_LANGUAGE, "")

    def text_in(self, content: bytes) -> str:
        return "".join(json.loads(content)["text"])

    def keywords(self, existing: bytes) -> set[str]:
        """A manager deletes a keyword only from the list that it reads."""
        lists = _lists(Packet(existing))
        flat = {value.casefold() for value in lists[SUBJECT]}
        for field in _SEPARATORS:
            if levels := _parse_keywords({field: lists[field]}):
                flat &= {level.casefold() for keyword in levels for level in keyword}
        return flat

    def as_ours(self, existing: bytes) -> bytes:
        return json_line({"text": [self.text(existing)]})

    def remark(self, existing: bytes | None, ours: Sequence[bytes]) -> str | None:
        packet, written = Packet(existing), _earlier(ours, _OUR_TEXTS)
        fields = (DESCRIPTION, EXIF_DESCRIPTION, ALT_TEXT)
        if any(_owners(packet.texts(field), written) for field in fields):
            return "kept the sidecar's own description or alt text; --overwrite replaces it"
        if any(_owners(texts, written) for x in ours for texts in _embedded(x).texts.values()):
            return "kept the description or alt text that is inside the photo"
        return None

    def merge(
        self, content: bytes, existing: bytes | None, ours: Sequence[bytes], *, overwrite: bool
    ) -> bytes | None:
        packet = Packet(existing)
        if json.loads(content)["text"] or existing:
            _merge_texts(packet, content, ours, overwrite=overwrite)
            _merge_keywords(packet, content, ours)
        return packet.to_bytes() if packet.changed else existing


def _merge_texts(packet: Packet, content: bytes, ours: Sequence[bytes], *, overwrite: bool) -> None:
    new, embedded, written = json.loads(content), _embedded(content), _earlier(ours, _OUR_TEXTS)
    overwrite = overwrite and bool(new["text"])
    exif_style = _owners(packet.texts(EXIF_DESCRIPTION), written)
    for field, text in ((DESCRIPTION, new["text"]), (ALT_TEXT, new.get("alt", new["text"]))):
        present = _owners(packet.texts(field), written)
        inside = _owners(embedded.texts.get(field, {}), written)
        owners = (field == DESCRIPTION and exif_style) or inside
        # A copy of what the photo used to say gives way to what it says now.
        is_copy = any(present == _embedded(x).texts.get(field) for x in ours)
        if overwrite or not (present or owners):
            packet.set_text(field, "".join(text))
        elif owners and (is_copy or not present):
            for language, value in (
                {DEFAULT_LANGUAGE: next(iter(owners.values()))} | owners
            ).items():
                packet.set_text(field, value, language)

    # Immich shows EXIF's description before any other, even if it is a camera's stock text. The
    # field is written only then, as it would hide a later edit of the usual one.
    if shown := "".join(packet.values(EXIF_DESCRIPTION)[:1]) or embedded.exif_description:
        description = packet.texts(DESCRIPTION).get(DEFAULT_LANGUAGE, "")
        if description != shown and (overwrite or shown in written or is_stock_text(shown)):
            packet.set_text(EXIF_DESCRIPTION, description)

    is_models = new["by_model"] and [packet.texts(DESCRIPTION).get(DEFAULT_LANGUAGE)] == new["text"]
    if packet.values(CAPTION_WRITER) in ([], [WRITER]):
        packet.set_value(CAPTION_WRITER, WRITER if is_models else "")


def _merge_keywords(packet: Packet, content: bytes, ours: Sequence[bytes]) -> None:
    """Each manager reads one of three lists and ignores the others, so each must be whole."""
    new, written = json.loads(content)["keywords"], _earlier(ours, _OUR_KEYWORDS)
    lists, inside = _lists(packet), _parse_keywords(_embedded(content).keywords)
    owners = [x for x in _parse_keywords(lists) + inside if len(x) > 1 or x[0] not in written]
    before = [keywords for x in ours if (keywords := _embedded(x).keywords)]
    known = {keyword for keywords in before for keyword in _parse_keywords(keywords)}
    added_inside = [x for x in owners if before and x in inside and x not in known]
    for field, present in lists.items():
        # A list may lack a keyword on purpose, if the owner keeps it or it once had that keyword.
        if set(present) - written:
            carried = added_inside
        else:
            carried = [x for x in owners if not (present and x in known)]
        add = [*_spell_keywords(carried, field), *new]
        packet.update_list(field, remove=written - set(new), add=add)


def _lists(packet: Packet) -> dict[str, list[str]]:
    return {field: packet.values(field) for field in KEYWORD_FIELDS}


def _parse_keywords(lists: Mapping[str, Sequence[str]]) -> list[Keyword]:
    return [
        tuple(value.split(_SEPARATORS[field])) if field in _SEPARATORS else (value,)
        for field, values in lists.items()
        for value in values
    ]


def _spell_keywords(keywords: Sequence[Keyword], field: str) -> list[str]:
    if field == SUBJECT:
        return [levels[-1] for levels in keywords if levels[-1]]
    nested = {level for levels in keywords if len(levels) > 1 for level in levels}
    return [_SEPARATORS[field].join(x) for x in keywords if len(x) > 1 or x[0] not in nested]


def _owners(texts: Mapping[str, str], written: set[str]) -> dict[str, str]:
    """The texts that neither gatecap nor a camera wrote."""
    return {key: x for key, x in texts.items() if x not in written and not is_stock_text(x)}


def _earlier(ours: Sequence[bytes], keys: Sequence[str]) -> set[str]:
    return {value for content in ours for key in keys for value in json.loads(content).get(key, ())}


def _embedded(content: bytes) -> Embedded:
    return Embedded(**json.loads(content).get("embedded", {}))
