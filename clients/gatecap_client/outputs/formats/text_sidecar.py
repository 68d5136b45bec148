"""A `.txt` beside each photo, as diffusion trainers read."""

from collections.abc import Sequence
from pathlib import Path

from gatecap import Caption
from gatecap_client.escaping import printable
from gatecap_client.outputs.formats.base import RowError, SidecarError, SidecarFormat
from gatecap_client.outputs.formats.reading import decoded


def with_trigger(trigger: str, text: str) -> str:
    return ", ".join(filter(None, (trigger, text)))


def without_trigger(trigger: str, text: str) -> str:
    return "" if text == trigger else text.removeprefix(f"{trigger}, " if trigger else "")


class TextSidecar(SidecarFormat):
    def __init__(self, trigger: str = "", *, keep_suffix: bool = False, suffix: str = "") -> None:
        super().__init__(keep_suffix=keep_suffix)
        self._trigger, self.suffix = trigger, suffix or ".txt"

    def render(
        self,
        caption: Caption,
        photo: Path,
        existing: bytes | None,
        ours: Sequence[bytes],
        *,
        by_model: bool,
    ) -> bytes:
        return f"{printable(with_trigger(self._trigger, caption.text))}\n".encode()

    def text(self, existing: bytes) -> str:
        try:
            return decoded(existing).strip()
        except RowError as error:
            raise SidecarError(f"its sidecar was left as it is: {error}") from error

    def plain(self, text: str) -> str:
        return without_trigger(self._trigger, super().plain(text))

    def as_ours(self, existing: bytes) -> bytes:
        return f"{printable(self.text(existing))}\n".encode()

    def merge(
        self, content: bytes, existing: bytes | None, ours: Sequence[bytes], *, overwrite: bool
    ) -> bytes:
        return content
