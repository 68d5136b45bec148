"""The parts of a manifest that `adapt` adds to a model that plans."""

from dataclasses import dataclass

from gatecap.bundle.lexicon import Lexicon
from gatecap.bundle.sections import Spelling
from gatecap.text.labels import Label

# The names graph's outputs: the likeliest of the user's names, its probability, and its box.
NAME_OUTPUTS = ("own_name", "own_score", "own_box")


@dataclass(frozen=True)
class OwnName:
    label: Label
    plural: str  # empty if it has none
    is_counted: bool  # it takes an article
    like: int  # the model's nearest label, or -1 if it has none
    is_kind_of: bool  # it is that label, or a kind of it


@dataclass(frozen=True, kw_only=True)
class OwnField:
    """A text's own planner and writer, for the photos that are like it. See `Manifest`."""

    tokenizer: str
    vocabulary: tuple[str, ...]
    labels: tuple[Label, ...]
    lexicon: Lexicon
    spelling: Spelling | None
    # The model that it was added to captions a less familiar photo. At 0 it captions none.
    least_familiarity: float


def field_output(number: int, name: str) -> str:
    """What the planner of that field calls this output. Fields count from 1."""
    return f"field_{number}_{name}"
