"""The parts of a manifest that `adapt` adds to a model that plans."""

from dataclasses import dataclass

from gatecap.bundle.sections import Spelling
from gatecap.text.labels import Label

# The names graph's outputs: the likeliest of the user's names, its probability, and its box.
NAME_OUTPUTS = ("own_name", "own_score", "own_box")


@dataclass(frozen=True)
class OwnName:
    label: Label
    plural: str  # empty if it has none
    is_counted: bool  # it takes an article
    like: int  # the model's nearest label
    is_kind_of: bool  # it is that label, or a kind of it


@dataclass(frozen=True, kw_only=True)
class Wording:
    """How a model writes in the words of its own text."""

    joiners: int  # so many words begin the vocabulary. The others must be in the photo's plan.
    slots: int  # the words in a plan
    repeatable: tuple[str, ...]  # a caption may have these twice
    length_spread: float  # how far a caption's length may be from that which the planner expects
    warn_below: float  # a less confident caption gets a warning


@dataclass(frozen=True, kw_only=True)
class OwnField:
    """A text's own planner and writer, for the photos that are like it. See `Manifest`."""

    tokenizer: str
    vocabulary: tuple[str, ...]
    labels: tuple[Label, ...]
    wording: Wording
    max_words: int
    beam_width: int
    spelling: Spelling | None
    # The model that it was added to captions a less familiar photo. At 0 it captions none.
    least_familiarity: float


def field_output(number: int, name: str) -> str:
    """What the planner of that field calls this output. Fields count from 1."""
    return f"field_{number}_{name}"
