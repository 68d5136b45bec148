"""What a caller may ask of decoding."""

from collections.abc import Sequence
from dataclasses import dataclass

from gatecap.errors import OptionError

# Upper bounds keep the cost of one request small enough to share a gateway.
MAX_WORDS = 64
WIDEST_BEAM = 16
MAX_BANNED = 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Decoding options. `None` takes the model's own setting.

    Attributes:
        max_words: The most words in the caption, the prefix included.
        unique: Name each object at most once, in any of its forms.
        banned: Words or phrases never to write. Banning an object bans all its forms.
        prefix: Words that start the caption. They must be in the model's vocabulary.
        beam_width: How many captions to keep in play. 1 is greedy decoding.
    """

    max_words: int | None = None
    unique: bool | None = None
    banned: Sequence[str] = ()
    prefix: str = ""
    beam_width: int | None = None

    def __post_init__(self) -> None:
        _check_range("max_words", self.max_words, MAX_WORDS)
        _check_range("beam_width", self.beam_width, WIDEST_BEAM)
        banned = (self.banned,) if isinstance(self.banned, str) else tuple(self.banned)
        if len(banned) > MAX_BANNED:
            raise OptionError(f"banned has {len(banned)} entries; the most is {MAX_BANNED}")
        object.__setattr__(self, "banned", banned)


def _check_range(name: str, value: int | None, most: int) -> None:
    if value is not None and not (isinstance(value, int) and 1 <= value <= most):
        raise OptionError(f"{name} must be a whole number from 1 to {most}, not {value!r}")
