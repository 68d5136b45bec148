"""XMP sidecars for photo managers: description, alt text and keywords."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lxml import etree

from gatecap import Caption
from gatecap_client.escaping import json_line, printable
from gatecap_client.outputs.formats.base import SidecarError, SidecarFormat

Element = Any  # lxml has no type hints

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
}
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_TEXT_FIELDS = ("dc:description", "Iptc4xmpCore:AltTextAccessibility")
_KEYWORDS = "dc:subject"
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="gatecap">
<rdf:RDF xmlns:rdf="{_NAMESPACES["rdf"]}"/>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


class XmpSidecar(SidecarFormat):
    """Fills the fields that are empty or that gatecap filled, and leaves the rest as they are."""

    suffix = ".xmp"

    def names(self, photo: Path) -> list[Path]:
        """A manager that already keeps `a.jpg.xmp` would not read `a.xmp`."""
        names = super().names(photo)
        for name in reversed(names):
            for spelling in (name, name.with_suffix(".XMP")):
                if spelling.exists():
                    return [spelling, *names[names.index(name) + 1 :]]
        return names

    def render(self, caption: Caption, existing: bytes | None, ours: Sequence[bytes]) -> bytes:
        # A keyword that was there before is not ours to remove later.
        theirs = set(_Packet(existing).values(_KEYWORDS)) - _earlier(ours, "keywords")
        taken = {keyword.casefold() for keyword in theirs}
        labels = (printable(found.label) for found in caption.objects)
        keywords = [label for label in labels if label.casefold() not in taken]
        text = [printable(caption.text)] if caption.text else []
        return json_line({"text": text, "keywords": keywords})

    def must_keep(self, existing: bytes, ours: Sequence[bytes]) -> bool:
        _Packet(existing)  # A sidecar that cannot be read should fail before the model runs.
        return False

    def remark(self, existing: bytes | None, ours: Sequence[bytes]) -> str | None:
        packet = _Packet(existing)
        if any(set(packet.values(field)) - _earlier(ours, "text") for field in _TEXT_FIELDS):
            return "kept the sidecar's own description or alt text; --overwrite replaces it"
        return None

    def merge(
        self, content: bytes, existing: bytes | None, ours: Sequence[bytes], *, overwrite: bool
    ) -> bytes | None:
        new, packet = json.loads(content), _Packet(existing)
        for field in _TEXT_FIELDS:
            present = set(packet.values(field))
            if present <= _earlier(ours, "text") or (overwrite and new["text"]):
                packet.set_default_text(field, "".join(new["text"]))
        stale = _earlier(ours, "keywords") - set(new["keywords"])
        packet.update_keywords(remove=stale, add=new["keywords"])
        return packet.to_bytes() if packet.changed else existing


def _earlier(ours: Sequence[bytes], key: str) -> set[str]:
    return {value for content in ours for value in json.loads(content)[key]}


def _tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


class _Packet:
    def __init__(self, data: bytes | None) -> None:
        self._is_new = not (data and data.strip())
        self._root = _parse(data if data and not self._is_new else _EMPTY)
        self._rdf: Element = next(self._root.iter(_tag("rdf:RDF")), None)
        if self._rdf is None or self._root.getroottree().docinfo.doctype:
            raise SidecarError("its sidecar is XML but not XMP, and was left as it is")
        self.changed = False

    def values(self, field: str) -> Iterator[str]:
        """Whether they are written as a list, as plain text or as an attribute."""
        for description in self._descriptions():
            texts = [description.get(_tag(field))]
            for element in description.findall(_tag(field)):
                texts += element.xpath(".//text()")
            yield from (str(text).strip() for text in texts if text and text.strip())

    def set_default_text(self, field: str, text: str) -> None:
        """Text in other languages stays."""
        if not text and not any(self.values(field)):
            return
        choices = self._list(field, "rdf:Alt")
        items = (
            x for x in choices.findall(_tag("rdf:li")) if x.get(_LANGUAGE) in (None, "x-default")
        )
        default = next(items, None)
        if default is None:
            default = etree.Element(_tag("rdf:li"))
            choices.insert(0, default)
        self.changed |= (default.text or "") != text
        default.set(_LANGUAGE, "x-default")
        default.text = text

    def update_keywords(self, remove: set[str], add: Sequence[str]) -> None:
        present = set(self.values(_KEYWORDS))
        missing = [keyword for keyword in add if keyword not in present]
        if not missing and not remove & present:
            return
        self.changed = True
        bag = self._list(_KEYWORDS, "rdf:Bag")
        for item in bag.findall(_tag("rdf:li")):
            if item.text in remove:
                bag.remove(item)
        for keyword in missing:
            etree.SubElement(bag, _tag("rdf:li")).text = keyword

    def to_bytes(self) -> bytes:
        if self._is_new:
            etree.indent(self._root, " ")
        return bytes(etree.tostring(self._root.getroottree(), encoding="UTF-8")) + b"\n"

    def _descriptions(self) -> list[Element]:
        return list(self._rdf.findall(_tag("rdf:Description")))

    def _list(self, field: str, kind: str) -> Element:
        """The field's list. One is made if need be, around any plain value that the field has."""
        element = self._field(field)
        if (found := element.find("*")) is not None:
            return found
        plain, element.text = (element.text or "").strip(), None
        made = etree.SubElement(element, _tag(kind))
        if plain:
            etree.SubElement(made, _tag("rdf:li")).text = plain
        return made

    def _field(self, field: str) -> Element:
        tag, prefix = _tag(field), field.split(":")[0]
        descriptions = self._descriptions()
        for description in descriptions:
            if (element := description.find(tag)) is not None:
                return element
        if not descriptions:
            about = {_tag("rdf:about"): ""}
            descriptions = [
                etree.SubElement(self._rdf, _tag("rdf:Description"), about, _NAMESPACES)
            ]
        holder = next((x for x in descriptions if tag in x.attrib), descriptions[0])
        element = etree.SubElement(holder, tag, nsmap={prefix: _NAMESPACES[prefix]})
        element.text = holder.attrib.pop(tag, None)
        return element


def _parse(data: bytes) -> Element:
    # Some writers pad with NULs. In UTF-16 a last NUL is half of a character.
    data = data.lstrip() if b"\0" in data[:4] else data.rstrip(b"\0").lstrip()
    try:
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise SidecarError(
            f"its sidecar is not valid XML, and was left as it is ({error.msg})"
        ) from error
