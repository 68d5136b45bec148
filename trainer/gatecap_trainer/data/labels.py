"""The objects that a model knows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.readers.fields import quoted
from gatecap_trainer.readers.labels import LabelFile

log = logging.getLogger(__name__)

# Graphs cannot have an empty axis, so a model with no object words has this. No text names it.
NO_OBJECT = Label("?")


@dataclass(frozen=True)
class LabelChoice:
    detector: str  # "tagger", "head", "box", or a kind of the method's own
    table: LabelTable
    given: LabelFile | None
    own: list[Label]  # found in the corpus

    @property
    def is_empty(self) -> bool:
        return self.table.labels == (NO_OBJECT,)


def without(choice: LabelChoice, words: Sequence[str]) -> LabelChoice:
    """The choice less the labels that these words name. A word that names none gets a warning."""
    found = {word: choice.table.find(choice.table.tokenizer.split(word)) for word in words}
    if others := [word for word, index in found.items() if index is None]:
        log.warning("Warning: --not-objects has %s, not among the object words.", quoted(others))
    if not (removed := {choice.table.labels[at] for at in found.values() if at is not None}):
        return choice
    if choice.detector == "box":
        raise SetupError("the box detector has its own labels. Leave out --not-objects.")
    if both := [x.name for x in (choice.given.labels if choice.given else ()) if x in removed]:
        raise SetupError(f"--labels and --not-objects both have {quoted(both)}. Keep it in one.")
    kept = [label for label in choice.table.labels if label not in removed]
    table = LabelTable(kept or [NO_OBJECT], choice.table.tokenizer)
    return replace(choice, table=table, own=[x for x in choice.own if x not in removed])
