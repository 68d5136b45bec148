"""One self-contained page for reviewing captions, the doubtful ones first."""

import base64
import hashlib
import html
import math
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from gatecap import Caption, Word
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import Contents, Format
from gatecap_client.results import Result


class Gallery(Format):
    appends = False
    thumbnail_side = 288

    def rank(self, result: Result) -> float:
        """Errors, then captions with a warning, then the rest; each from least to most sure."""
        if (caption := result.caption) is None:
            return -4
        familiarity = 1 if caption.familiarity is None else caption.familiarity
        return _probability(caption) * familiarity - (2 if caption.warnings else 0)

    def render(self, result: Result) -> bytes:
        name = f'<p class="name">{_text(result.photo.name)}</p>'
        if (caption := result.caption) is None:
            picture, body = '<div class="none">Not captioned</div>', _note(str(result.error))
        else:
            data = base64.b64encode(result.thumbnail or b"").decode()
            picture = f'<img loading="lazy" alt="" src="data:image/webp;base64,{data}">'
            body = _describe(caption)
        return f"<figure>{picture}<figcaption>{name}{body}</figcaption></figure>\n".encode()

    def document(self, contents: Contents) -> Iterator[bytes]:
        page, script = (
            files(__package__).joinpath(f"gallery.{kind}").read_text("utf-8")
            for kind in ("html", "js")
        )
        # The page's policy lets this one script run, and nothing that a name could smuggle in.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        before, after = (
            Template(page).substitute(script=script, digest=digest).split("<!--photos-->")
        )
        yield before.encode()
        yield from contents()
        yield after.encode()


def _describe(caption: Caption) -> str:
    figures = [f"probability {_probability(caption):.2f}"] if caption.words else []
    if caption.familiarity is not None:
        figures.append(f"familiarity {caption.familiarity:.2f}")
    objects = ", ".join(found.label for found in caption.objects)
    return (
        f'<p class="caption">{" ".join(map(_word, caption.words))}</p>'
        + "".join(map(_note, caption.warnings))
        + f'<p class="objects">{_text(objects)}</p>'
        + f'<p class="figures" title="{_text(caption.model)}">{" · ".join(figures)}</p>'
    )


def _word(word: Word) -> str:
    gate = "no gate" if word.gate is None else f"gate {word.gate:.2f}"
    title = f"{gate}, probability {word.probability:.2f}"
    return f'<span style="--gate:{word.gate or 0:.2f}" title="{title}">{_text(word.word)}</span>'


def _note(text: str) -> str:
    return f'<p class="note">{_text(text)}</p>'


def _text(text: str) -> str:
    return html.escape(printable(text))


def _probability(caption: Caption) -> float:
    """The geometric mean over the words, so that long captions are not held back."""
    if not caption.words:
        return 0
    return float(math.prod(word.probability for word in caption.words) ** (1 / len(caption.words)))
