"""A `.txt` beside each photo, as diffusion trainers read."""

from collections.abc import Sequence
from pathlib import Path

from gatecap import Caption
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import SidecarFormat


def with_trigger(trigger: str, text: str) -> str:
    return ", ".join(filter(None, (trigger, text)))


class TextSidecar(SidecarFormat):
    suffix = ".txt"

    def __init__(self, trigger: str = "", *, keep_suffix: bool = False) -> None:
        super().__init__(keep_suffix=keep_suffix)
        self._trigger = trigger

    def render(
        self, caption: Caption, photo: Path, existing: bytes | None, ours: Sequence[bytes]
    ) -> bytes:
        return f"{printable(with_trigger(self._trigger, caption.text))}\n".encode()

    def must_keep(self, existing: bytes, ours: Sequence[bytes]) -> bool:
        return existing not in ours

    def merge(
        self, content: bytes, existing: bytes | None, ours: Sequence[bytes], *, overwrite: bool
    ) -> bytes:
        return content
