"""The user's own names. One takes the place of its like in the plan, with its looks and phrases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gatecap.backend import Perception
from gatecap.bundle.manifest import Manifest
from gatecap.decoding.findings import OF_EACH_CHOICE, PROBABLE
from gatecap.decoding.phrases import Class
from gatecap.decoding.search import Constraints, Finish, Search, Written
from gatecap.decoding.writing import PlannedDecoding, PlannedFinish
from gatecap.records import Caption
from gatecap.text.vocabulary import UNKNOWN

_LEAST_SCORE = 0.5
_INHERITED = (Class.PERSON, Class.WORN, Class.GREGARIOUS, Class.PLACE, Class.FOOD, Class.VEHICLE)


class NamedDecoding(PlannedDecoding):
    """The names that the model lacks follow its labels, so its other concepts move up."""

    def __init__(self, manifest: Manifest) -> None:
        lexicon, first = manifest.lexicon, len(manifest.labels)
        assert lexicon
        places = {label.name: at for at, label in enumerate(manifest.labels)}
        added = [x for x in manifest.names if x.label.name not in places]
        new = list(enumerate(added, first))
        places |= {x.label.name: at for at, x in new}
        self._names, self._added, self._first = manifest.names, added, first
        self._concepts = [places[x.label.name] for x in manifest.names]
        classes = {
            name: (
                *(x + len(added) * (x >= first) for x in members),
                *(at for at, x in new if name in _INHERITED and x.is_kind_of and x.like in members),
            )
            for name, members in lexicon.classes.items()
        }
        lexicon = replace(
            lexicon,
            kinds=(*lexicon.kinds, *(x.like if x.is_kind_of else -1 for x in added)),
            plurals=(*lexicon.plurals, *(x.plural for x in added)),
            uncounted=(*lexicon.uncounted, *(at for at, x in new if not x.is_counted)),
            classes=classes,
        )
        labels = (*manifest.labels, *(x.label for x in added))
        super().__init__(replace(manifest, labels=labels), lexicon)

    def shown(self, seen: Perception) -> int | None:
        """The place among the manifest's `names` of the one that the photo probably shows."""
        if self._names and seen.extras["own_score"][0] >= _LEAST_SCORE:
            return int(seen.extras["own_name"][0])
        return None

    def start(self, seen: Perception, constraints: Constraints) -> tuple[Search, Finish]:
        concepts = seen.extras["concepts"]
        moved = concepts + len(self._added) * (concepts >= self._first)
        seen = seen._replace(extras={**seen.extras, "concepts": moved})
        stand_ins = {at: x.like for at, x in enumerate(self._added, self._first)}
        if (name := self.shown(seen)) is not None:
            concept = self._concepts[name]
            seen, stand_ins[concept] = self._with_name(seen, concept, self._names[name].like)
        search, finish = super().start(seen, constraints)
        assert isinstance(finish, PlannedFinish)

        # The writer knows only the model's own concepts.
        bare = set()
        for slot, phrase in enumerate(finish.plan.phrases):
            if phrase.concept >= self._first + len(self._added):
                search.condition[slot] -= len(self._added)
            elif phrase.concept >= self._first:
                search.condition[slot] = stand_ins[phrase.concept] + 1
                if not self.book.is_counted(phrase.concept):
                    bare.add(self._first_slot + slot)
        return search, replace(finish, record=partial(self._without_articles, finish.record, bare))

    def _with_name(self, seen: Perception, concept: int, like: int) -> tuple[Perception, int]:
        """With the name as its subject. The number is of the concept to write it as."""
        book, concepts = self.book, seen.extras["concepts"].tolist()
        is_sure = seen.scores >= PROBABLE
        root = book.lineage(like)[-1]
        alike = (at for at, x in enumerate(concepts) if is_sure[at] and book.lineage(x)[-1] == root)
        things = (at for at, x in enumerate(concepts) if book.is_thing(x))
        place = next(alike, next(things, 0))
        stand_in = concepts[place]
        # A man with a harpsichord stays a man. The name then takes the least choice's place.
        is_added = book.is_a(stand_in, Class.PERSON) and not book.is_a(like, Class.PERSON)
        place = len(concepts) - 1 if is_added else place
        if is_added or (book.is_counted(concept) and not book.is_counted(stand_in)):
            stand_in = like
        order = [place, *(at for at in range(len(concepts)) if at != place)]
        own = {x: seen.extras[x][order] for x in OF_EACH_CHOICE}
        own["relations"] = own["relations"][:, order]
        scores = seen.scores[order]
        own["concepts"][0], own["mentions"][0], scores[0] = concept, 1, seen.extras["own_score"][0]
        if is_added or not is_sure[place]:
            own["boxes"][0] = seen.extras["own_box"]
            # Nothing is known of how it goes with the others.
            own["usual_links"][0] = own["usual_links"].mean(axis=0)
            own["relations"][0] = own["relations"][:, 0] = np.median(own["relations"], axis=(0, 1))
        is_proper = not book.is_counted(concept) and not book.lexicon.plurals[concept]
        if is_added or is_proper:
            own["look_scores"][0] = np.float32(0)
        return seen._replace(scores=scores, extras={**seen.extras, **own}), stand_in

    def _without_articles(
        self, record: Finish, bare: set[int], written: Sequence[Written]
    ) -> Caption | Constraints:
        """The writer takes "Rex" for "dog", and so gives it an article."""
        dropped = {
            at - 1
            for at, x in enumerate(written)
            if at
            and x.token in bare
            and written[at - 1].word == self.book.lexicon.article
            and written[at - 1].token != UNKNOWN
        }
        return record([x for at, x in enumerate(written) if at not in dropped])
