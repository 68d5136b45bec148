"""What captioning needs from whatever runs the graphs."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self

from gatecap.arrays import Floats, Ints, Pixels


class Perception(NamedTuple):
    """What the encoder, detector and condition graphs make of one photo."""

    condition: Floats  # (condition size,)
    scores: Floats  # (labels,)
    familiarity: float | None = None

    @classmethod
    def from_outputs(cls, outputs: Mapping[str, Floats]) -> Self:
        """From the graphs' outputs for a batch of one. Not every model has `familiarity`."""
        familiarity = float(outputs["familiarity"][0, 0]) if "familiarity" in outputs else None
        return cls(outputs["condition"][0], outputs["scores"][0], familiarity)


class Step(NamedTuple):
    """One decoder step for a batch. A model with no gate gives zeros for it."""

    log_probs: Floats  # (batch, vocabulary)
    gate: Floats  # (batch, 1)
    next_state: Floats  # (batch, state size)


class Stepper(Protocol):
    def step(self, token: Ints, state: Floats, condition: Floats) -> Step:
        """`token` is (batch, 1). A caption begins with the start token and a state of zeros."""


class Backend(Stepper, Protocol):
    """Both methods may be called from several threads at once."""

    def perceive(self, pixels: Pixels) -> Perception:
        """One photo, (height, width, 3).

        Never a batch: dynamic int8 takes one scale for all its input, which would make a photo's
        result depend on its neighbours.
        """
