"""The part of a manifest that turns a planner's choices into words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Level:
    """How much one `detail` says. A fact is kept if it passes these probabilities."""

    true: float
    mention: float
    look_true: float
    look_mention: float
    link_true: float
    least_words: int  # under this, a true fact is kept though few would mention it
    most_words: int
    most_things: int
    warn_below: float  # a less confident caption gets a warning
    is_long: bool = False
    caution: float = 0.0  # a fact's chance of a mention must be this many times that of being false


@dataclass(frozen=True, kw_only=True)
class Lexicon:
    """A concept's number is its place among the manifest's labels, and then among `words`.

    The manifest's `vocabulary` has the joining words.
    """

    slots: int  # the most concepts in one caption
    words: tuple[str, ...]
    levels: dict[str, Level]
    # For each label: its broader kind or -1, and its plural, which is empty for a mass noun.
    kinds: tuple[int, ...]
    plurals: tuple[str, ...]
    uncounted: tuple[int, ...]  # the labels that take no article
    # What can stand before a name, in that order. Two looks of one group are rivals.
    looks: tuple[str, ...]
    look_groups: tuple[str, ...]
    # The concepts in each of these classes: see `gatecap.decoding.phrases.Class`.
    classes: dict[str, tuple[int, ...]]
    # The label for the photo itself, and the look that says each of the planner's `tones`.
    photo: int
    tones: tuple[int, ...]
    # The writer's one article, and the words before which it has another form.
    article: str
    article_forms: dict[str, tuple[str, ...]]
    # The joining words that may stand before the looks of a singular thing.
    determiners: tuple[str, ...]
    # The joining words of each kind of link, and the weight of each signal that judges one.
    link_kinds: dict[str, tuple[str, ...]]
    link_weights: dict[str, float]
