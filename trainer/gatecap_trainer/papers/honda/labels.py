"""Which objects a model of Honda et al. knows, and which detector finds them."""

from gatecap.errors import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import NO_OBJECT, LabelChoice
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.papers.honda.detectors import box_label_names
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.readers.labels import LabelFile, builtin_labels, usual_forms


def choose_labels(recipe: HondaRecipe, corpus: Corpus, given: LabelFile | None) -> LabelChoice:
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
    # Mining pairs every label with every other, so a user's list stands alone.
    if not given and settings.builtin_labels != "none" and corpus.is_english:
        labels = list(builtin_labels(settings.builtin_labels))
    known = LabelTable(labels, tokenizer)
    own = find_own_objects(corpus, known)
    return LabelChoice(kind, LabelTable(labels + own or [NO_OBJECT], tokenizer), given, own)
