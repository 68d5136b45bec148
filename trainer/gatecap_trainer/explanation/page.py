"""An explanation as one HTML file, with nothing to fetch."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import StrictUndefined, Template

from gatecap import display
from gatecap_trainer.explanation.words import Explained

_SCRIPT = """
const record = JSON.parse(document.querySelector("#record").textContent);
showCaption(document.querySelector(".caption"), record);
showObjects(document.querySelector(".objects"), record);
"""


def render(
    name: str, jpeg: bytes, explained: Explained, nearest: Sequence[tuple[str, float]] | None
) -> str:
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    template: Template = Template(
        source, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    caption, script = explained.caption, display.script() + _SCRIPT
    return template.render(
        name=name,
        jpeg=b64encode(jpeg).decode(),
        caption=caption,
        steps=zip(caption.words, explained.runners_up, strict=True),
        plan=explained.plan,
        subjects=explained.subjects,
        nearest=nearest,
        is_doubtful=display.is_doubtful,
        style=display.style(),
        legend=display.legend(),
        script=script,
        policy=display.offline_policy(script),
    )
