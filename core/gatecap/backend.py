"""What captioning needs from whatever runs the graphs."""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol

from gatecap.arrays import Floats, Ints, Pixels, Tensors

# Photos in one run of the graphs. Dynamic int8 takes one scale for all its input, so on a CPU a
# batch would make a photo's result depend on its neighbours.
CPU_MAX_PHOTOS, GPU_MAX_PHOTOS = 1, 32


class Perception(NamedTuple):
    """What the graphs before the decoder step make of one photo."""

    condition: Floats  # (condition size,), or empty where decoding makes it from a plan
    scores: Floats  # for each of a planner's choices, or else for each label
    familiarity: float | None = None
    # The manifest's `extra_outputs`, by name, each without the batch's axis.
    extras: Tensors = MappingProxyType({})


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

    def perceive(self, pixels: Pixels) -> list[Perception]:
        """Any number of photos, (batch, height, width, 3). None affects another's result."""


def perceive_in_batches(
    run: Callable[[Pixels], Tensors], pixels: Pixels, max_batch: int, extras: Sequence[str]
) -> list[Perception]:
    """Perceive any number of photos, where `run` takes up to `max_batch` at a time."""
    batches = (run(pixels[start : start + max_batch]) for start in range(0, len(pixels), max_batch))
    return [perception for outputs in batches for perception in split_outputs(outputs, extras)]


def split_outputs(outputs: Tensors, extras: Sequence[str]) -> list[Perception]:
    """One for each row of the graphs' outputs."""
    return [
        Perception(
            outputs["condition"][row] if "condition" in outputs else scores[:0],
            scores,
            float(outputs["familiarity"][row, 0]) if "familiarity" in outputs else None,
            {name: outputs[name][row] for name in extras},
        )
        for row, scores in enumerate(outputs["scores"])
    ]
