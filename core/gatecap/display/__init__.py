"""How a caption is shown, the same way in the terminal and on every page.

`list_page` is the list of captions that the review page, the gallery and the gateway share. A page
of one caption has `style()`, `legend()`, and `script()` as a module: see words.js.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Literal

from gatecap.records import Caption, Word

DOUBTFUL_BELOW = 0.8
# Alt text travels without its record, and its reader cannot check it against the photo.
WARNED_MARK = "Uncertain:"

_LIST = ("photo.js", "card.js", "list.js")
_EDITING = ("editing.js", "replace.js")
_IMPORT = re.compile(r"^import .*\n", re.MULTILINE)


def is_doubtful(word: Word) -> bool:
    return word.confidence is not None and word.confidence < DOUBTFUL_BELOW


def as_sentence(caption: Caption) -> str:
    """What people read: a model that gives no sentence has its plain text shown."""
    return caption.sentence or caption.text


def alt_text(caption: Caption) -> str:
    """The caption, for a place that has no room for its warnings."""
    text = as_sentence(caption)
    return f"{WARNED_MARK} {text}" if caption.warnings and text else text


def style() -> str:
    return _read("words.css")


def legend() -> str:
    return Template(_read("legend.html")).substitute(doubtful_below=DOUBTFUL_BELOW)


def script(modules: Iterable[str] = ()) -> str:
    """The marks of words.js, and then `modules`, joined into one module that can be inlined."""
    constants = {"DOUBTFUL_BELOW": DOUBTFUL_BELOW, "WARNED_MARK": WARNED_MARK}
    lines = [f"const {name} = {json.dumps(value)};\n" for name, value in constants.items()]
    return _IMPORT.sub("", "".join([*lines, _read("text.js"), _read("words.js"), *modules]))


def list_page(
    kind: Literal["job", "uploads", "gallery"], title: str, header: str, source: Iterable[str]
) -> str:
    """The whole page, in one file. `title` and `header` are HTML, and `source` is its modules.

    A gallery is read-only. The others can be edited, and may call their own server.
    """
    served = kind != "gallery"
    code = script([*map(_read, _LIST + _EDITING if served else _LIST), *source])
    return Template(_read("list.html")).substitute(
        kind=kind,
        legend=legend(),
        title=title,
        header=header,
        style=style() + _read("list.css"),
        script=code,
        policy=_policy(code, "'self' blob: data:", "'self'") if served else offline_policy(code),
    )


def offline_policy(inline_script: str) -> str:
    """The Content-Security-Policy of a page in one file: this script runs, and nothing loads."""
    return _policy(inline_script, "data:", "'none'")


def _policy(inline_script: str, images: str, calls: str) -> str:
    digest = base64.b64encode(hashlib.sha256(inline_script.encode()).digest()).decode()
    return (
        f"default-src 'none'; base-uri 'none'; img-src {images}; connect-src {calls}; "
        f"style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    )


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
