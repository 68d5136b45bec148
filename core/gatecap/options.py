"""What a caller may ask of decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, get_args

from gatecap.errors import OptionError

# Upper bounds keep the cost of one request small enough to share a gateway.
MAX_WORDS = 64
WIDEST_BEAM = 16
MAX_BANNED = 1000
# In characters. Unicode normalisation takes quadratic time on a run of accents.
MAX_PHRASE_LENGTH = 1000
MAX_BANNED_LENGTH = 100_000
SHORT_WORDS = 7

Detail = Literal["short", "normal", "full"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Decoding options. `None` takes the model's own setting.

    Attributes:
        max_words: The most words in the caption, the prefix included.
        unique: Name each object at most once, in any of its forms.
        banned: Words or phrases never to write. Banning an object bans all its forms.
        prefix: Words that start the caption. They may be any words, and are taken as true.
        beam_width: How many captions to keep in play. 1 is greedy decoding.
        detail: "short" is a title of up to 7 words, and "full" says up to about 30.
    """

    max_words: int | None = None
    unique: bool | None = None
    banned: Sequence[str] = ()
    prefix: str = ""
    beam_width: int | None = None
    detail: Detail | None = None

    def __post_init__(self) -> None:
        _check_range("max_words", self.max_words, MAX_WORDS)
        _check_range("beam_width", self.beam_width, WIDEST_BEAM)
        if self.detail not in (None, *get_args(Detail)):
            raise OptionError(f"detail must be short, normal or full, not {self.detail!r}")
        entries = (self.banned,) if isinstance(self.banned, str) else self.banned
        banned = tuple(islice(entries, MAX_BANNED + 1))
        lengths = [len(entry) for entry in banned]
        for name, size, most, unit in (
            ("prefix", len(self.prefix or ""), MAX_PHRASE_LENGTH, "characters"),
            ("banned", len(banned), MAX_BANNED, "entries"),
            ("an entry of banned", max(lengths, default=0), MAX_PHRASE_LENGTH, "characters"),
            ("banned", sum(lengths), MAX_BANNED_LENGTH, "characters in all"),
        ):
            if size > most:
                raise OptionError(f"{name} is over the limit of {most:,} {unit}")
        object.__setattr__(self, "banned", banned)


def _check_range(name: str, value: int | None, most: int) -> None:
    if value is not None and not (isinstance(value, int) and 1 <= value <= most):
        raise OptionError(f"{name} must be a whole number from 1 to {most}, not {value!r}")
