"""One self-contained page for looking through captions, the doubtful ones first."""

import base64
import html
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files

from gatecap import display
from gatecap_client.escaping import json_line, printable
from gatecap_client.outputs.formats.base import Contents, Format
from gatecap_client.results import Result, sureness

_HEADER = "<header><h1>Captions</h1></header>"


class Gallery(Format):
    appends = False
    has_sentence = True
    thumbnail_side = 288

    def rank(self, result: Result) -> float:
        return sureness(result.caption)

    def render(self, result: Result) -> bytes:
        """A plain figure, which the page's script makes a card of. A rejected photo has none."""
        name, caption, review = printable(result.photo.name), result.caption, result.review
        if review and review.state == "rejected":
            return b""
        text = display.as_sentence(caption) if caption else printable(str(result.error))
        photo = {
            "name": name,
            "sureness": sureness(caption),
            "record": caption and caption.to_dict(),
            "review": review and asdict(review) | {"text": text},
            "error": None if caption else text,
        }
        # In single quotes, JSON's own need no escape.
        data = html.escape(json_line(photo).decode().strip(), quote=False).replace("'", "&#39;")
        picture = base64.b64encode(result.thumbnail or b"").decode()
        image = f'<img loading="lazy" alt="" src="data:image/webp;base64,{picture}">'
        return (
            f"<figure data-photo='{data}'>{image if picture else ''}"
            f"<figcaption>{html.escape(printable(f'{name}: {text}'))}</figcaption></figure>\n"
        ).encode()

    def document(self, contents: Contents) -> Iterator[bytes]:
        source = files(__package__).joinpath("gallery.js").read_text("utf-8")
        page = display.list_page("gallery", "Captions", _HEADER, [source])
        before, after = page.split("<!--photos-->")
        yield before.encode()
        yield from contents()
        yield after.encode()
