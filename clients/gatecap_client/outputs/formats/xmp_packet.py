"""Reading and editing a few fields of an XMP packet, and leaving the rest as it is."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from lxml import etree

from gatecap_client.outputs.formats.base import SidecarError

Element = Any  # lxml has no type hints

DESCRIPTION = "dc:description"
EXIF_DESCRIPTION = "tiff:ImageDescription"
ALT_TEXT = "Iptc4xmpCore:AltTextAccessibility"
CAPTION_WRITER = "photoshop:CaptionWriter"
SUBJECT = "dc:subject"
TAGS_LIST = "digiKam:TagsList"
HIERARCHY = "lr:hierarchicalSubject"
KEYWORD_FIELDS = (SUBJECT, TAGS_LIST, HIERARCHY)
DEFAULT_LANGUAGE = "x-default"

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
}
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="gatecap">
<rdf:RDF xmlns:rdf="{_NAMESPACES["rdf"]}"/>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


class Packet:
    def __init__(self, data: bytes | None) -> None:
        self._root = _parse(data if data and data.strip() else _EMPTY)
        self._rdf: Element = next(self._root.iter(_tag("rdf:RDF")), None)
        if self._rdf is None or self._root.getroottree().docinfo.doctype:
            raise SidecarError("its sidecar is XML but not XMP, and was left as it is")
        self.changed = False

    def values(self, field: str) -> list[str]:
        return [text for _, text in self._items(field)]

    def texts(self, field: str) -> dict[str, str]:
        """The field's text in each language."""
        return dict(self._items(field))

    def set_text(self, field: str, text: str, language: str = DEFAULT_LANGUAGE) -> None:
        """Set a field's text in one language, and leave the others."""
        if self.texts(field).get(language, "") == text:
            return
        self.changed = True
        choices = self._list(field, "rdf:Alt")
        items = choices.findall(_tag("rdf:li"))
        item = next((x for x in items if x.get(_LANGUAGE, DEFAULT_LANGUAGE) == language), None)
        if item is None:
            item = etree.Element(_tag("rdf:li"))
            choices.insert(0 if language == DEFAULT_LANGUAGE else len(choices), item)
        item.set(_LANGUAGE, language)
        item.text = text

    def set_value(self, field: str, text: str) -> None:
        """Set a field that is plain text, or remove it if `text` is empty."""
        if "".join(self.values(field)) != text:
            self.changed = True
            (element := self._field(field)).text = text
            if not text:
                element.getparent().remove(element)

    def update_list(self, field: str, remove: Collection[str], add: Iterable[str]) -> None:
        present = self.values(field)
        missing = [value for value in dict.fromkeys(add) if value not in present]
        if not missing and not any(value in remove for value in present):
            return
        self.changed = True
        items = self._list(field, "rdf:Seq" if field == TAGS_LIST else "rdf:Bag")
        for item in items.findall(_tag("rdf:li")):
            if item.text in remove:
                items.remove(item)
        for value in missing:
            etree.SubElement(items, _tag("rdf:li")).text = value
        if not len(items):  # ExifTool reads an empty list as one blank keyword.
            items.getparent().getparent().remove(items.getparent())

    def to_bytes(self) -> bytes:
        etree.indent(self._root, " ")  # darktable misses a field with no space between its tags.
        return bytes(etree.tostring(self._root.getroottree(), encoding="UTF-8")) + b"\n"

    def _items(self, field: str) -> Iterator[tuple[str, str]]:
        """A field's values with their languages, from a list, plain text or an attribute."""
        for description in self._descriptions():
            if text := description.get(_tag(field), "").strip():
                yield DEFAULT_LANGUAGE, text
            for element in description.findall(_tag(field)):
                for text in element.xpath(".//text()"):
                    if text.strip():
                        yield text.getparent().get(_LANGUAGE, DEFAULT_LANGUAGE), str(text).strip()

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


def _tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _parse(data: bytes) -> Element:
    # Some writers pad with NULs. In UTF-16 a last NUL is half of a character.
    data = data.lstrip() if b"\0" in data[:4] else data.rstrip(b"\0").lstrip()
    try:
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise SidecarError(
            f"its sidecar is not valid XML, and was left as it is ({error.msg})"
        ) from error
