"""Which objects a model knows, and which detector finds them."""

from dataclasses import dataclass

from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.models.detectors import box_label_names
from gatecap_trainer.readers.labels import LabelFile, builtin_labels, usual_forms
from gatecap_trainer.recipes.schema import Recipe


@dataclass(frozen=True)
class LabelChoice:
    detector: str  # "tagger", "head", "box", or a kind of the method's own
    table: LabelTable
    given: LabelFile | None
    own: list[Label]  # found in the corpus


def choose_labels(
    recipe: Recipe, corpus: Corpus, given: LabelFile | None, *, with_builtin: bool = True
) -> LabelChoice:
    settings, has_tags = recipe.detector, given is not None and given.tags is not None
    kind, tokenizer = settings.kind, corpus.tokenizer
    if kind == "auto":
        kind = "head" if has_tags else "tagger" if given else "box"
    if kind == "head":
        if given is None or not has_tags:
            raise SetupError(
                'detector.kind = "head" is fitted on tags. Pass --labels with tags for each photo.'
            )
        return LabelChoice(kind, LabelTable(given.labels, tokenizer), given, [])
    if kind == "box":
        if given:
            raise SetupError(
                f"the box detector {settings.box.name} has its own labels. Leave out --labels, or "
                "pass --set detector.kind=auto."
            )
        labels = [Label(name, usual_forms(name)) for name in box_label_names(settings.box)]
        return LabelChoice(kind, LabelTable(labels, tokenizer), None, [])

    labels = list(given.labels if given else ())
    if settings.builtin_labels != "none" and with_builtin:
        taken = LabelTable(labels, tokenizer)
        labels += [
            label
            for label in builtin_labels(settings.builtin_labels)
            if taken.find(label.name.split()) is None
        ]
    known = LabelTable(labels, tokenizer)
    own = find_own_objects(corpus.sentences, known) if recipe.text.own_objects else []
    if not labels + own:
        raise SetupError("this recipe has no object labels. Pass --labels with a list of names.")
    return LabelChoice(kind, LabelTable(labels + own, tokenizer), given, own)
