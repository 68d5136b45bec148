"""One set of pairs, on which any row is trained and measured."""

from collections.abc import Collection
from dataclasses import replace

from gatecap_trainer.evaluation.report import bootstrap_interval
from gatecap_trainer.evaluation.scores import tokenise
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.papers.honda.settings import HondaRecipe
from gatecap_trainer.papers.study.maps import Spaces
from gatecap_trainer.papers.study.pairs import Pairs
from gatecap_trainer.papers.study.representations import Representations
from gatecap_trainer.papers.study.retrieval import nearest_captions, retrieval_measures
from gatecap_trainer.papers.study.supervised import Described, Supervised


class Experiment:
    """`other` is another domain, which is only ever scored."""

    def __init__(
        self, pairs: Pairs, other: Pairs | None, recipe: HondaRecipe, processes: Processes
    ) -> None:
        self._pairs, self._other, self._recipe, self._processes = pairs, other, recipe, processes
        self._split = pairs.split()
        sets = [pairs, other] if other else [pairs]
        self._representations = Representations(sets, self._split.train, recipe, processes.device)

    def run(self, row: str, metrics: Collection[str]) -> tuple[dict[str, float], Spaces]:
        vectors = self._representations.of(row)
        train, validation, test = (
            Described(vectors[part], [self._pairs.captions[at] for at in part])
            for part in self._split
        )
        model = Supervised.fit(row, train, validation, self._recipe, self._processes)
        captions, projected = model.caption(test.vectors), model.project(test.vectors)
        measures = _measure(model, captions, test, metrics)
        measures |= {"train_photos": len(train.vectors), "test_photos": len(captions)}

        nearest = nearest_captions(projected, replace(train, vectors=model.project(train.vectors)))
        training = [text for own in train.captions for text in own]
        measures |= retrieval_measures(captions, test.captions, nearest, training)

        # Only rows that are made from pixels reach the other domain.
        if self._other and len(beyond := vectors[len(self._pairs.names) :]):
            other = Described(beyond, self._other.captions)
            abroad = _measure(model, model.caption(beyond), other, {*metrics} - {"meteor"})
            measures |= {f"other_{name}": value for name, value in abroad.items()}
        return measures, Spaces(test.vectors, projected, test.captions)


def _measure(
    model: Supervised, captions: list[str], photos: Described, metrics: Collection[str]
) -> dict[str, float]:
    tokenised = tokenise(captions, photos.captions)
    ciders = tokenised.photo_ciders()
    low, high = bootstrap_interval(ciders)
    return tokenised.scores({*metrics} - {"cider"}) | {
        "CIDEr": float(ciders.mean()),
        "CIDEr_low": low,
        "CIDEr_high": high,
        "distinct": len(set(captions)) / len(captions),
        "unknown_words": model.unknown_share(photos.captions),
    }
