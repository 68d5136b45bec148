"""How a caption is shown, the same way in the terminal and on every page.

A page puts `style()` in a style sheet and `script()` in a module. words.js says what it offers.
"""

import base64
import hashlib
import json
from importlib.resources import files

from gatecap.records import Caption, Word

DOUBTFUL_BELOW = 0.5
# Alt text travels without its record, and its reader cannot check it against the photo.
WARNED_MARK = "Uncertain:"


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
    return files(__package__).joinpath("words.css").read_text("utf-8")


def script() -> str:
    constants = {"DOUBTFUL_BELOW": DOUBTFUL_BELOW, "WARNED_MARK": WARNED_MARK}
    lines = [f"const {name} = {json.dumps(value)};\n" for name, value in constants.items()]
    return "".join(lines) + files(__package__).joinpath("words.js").read_text("utf-8")


def offline_policy(inline_script: str) -> str:
    """The Content-Security-Policy of a page in one file: this script runs, and nothing loads."""
    digest = base64.b64encode(hashlib.sha256(inline_script.encode()).digest()).decode()
    return (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{digest}'"
    )
