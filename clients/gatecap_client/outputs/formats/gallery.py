"""One self-contained page for looking through captions, the doubtful ones first."""

import base64
import html
import json
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from gatecap import Caption, display
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import Contents, Format
from gatecap_client.results import Result, sureness


class Gallery(Format):
    appends = False
    has_sentence = True
    thumbnail_side = 288

    def rank(self, result: Result) -> float:
        return sureness(result.caption)

    def render(self, result: Result) -> bytes:
        name = f'<p class="name" dir="auto">{_text(result.photo.name)}</p>'
        if (caption := result.caption) is None:
            picture, body = "Not captioned", _note(str(result.error))
        else:
            data = base64.b64encode(result.thumbnail or b"").decode()
            image = f'<img loading="lazy" alt="" src="data:image/webp;base64,{data}">'
            picture, body = f'<div class="photo">{image}</div>', _describe(caption)
        return (
            f'<figure class="scene"><div class="frame">{picture}</div>'
            f"<figcaption>{name}{body}</figcaption></figure>\n"
        ).encode()

    def document(self, contents: Contents) -> Iterator[bytes]:
        page, script = (
            files(__package__).joinpath(f"gallery.{kind}").read_text("utf-8")
            for kind in ("html", "js")
        )
        script = display.script() + script
        parts = {
            "script": script,
            "style": display.style(),
            "policy": display.offline_policy(script),
        }
        before, after = Template(page).substitute(parts).split("<!--photos-->")
        yield before.encode()
        yield from contents()
        yield after.encode()


def _describe(caption: Caption) -> str:
    """The page's script marks the words. Without it, the plain caption shows."""
    measures = {"confidence": caption.confidence, "familiarity": caption.familiarity}
    figures = [f"{name} {value:.2f}" for name, value in measures.items() if value is not None]
    record = html.escape(json.dumps(caption.to_dict(), separators=(",", ":")), quote=False)
    record = record.replace("'", "&#39;")  # In single quotes, JSON's own need no escape.
    text = _text(display.as_sentence(caption))
    return (
        f"""<p class="caption" dir="auto" data-record='{record}'>{text}</p>"""
        + "".join(map(_note, caption.warnings))
        + '<ul class="objects" aria-label="Objects found"></ul>'
        + f'<p class="figures" title="{_text(caption.model)}">{" · ".join(figures)}</p>'
    )


def _note(text: str) -> str:
    return f'<p class="note">{_text(text)}</p>'


def _text(text: str) -> str:
    return html.escape(printable(text))
