"""Pseudo-captions for each object and each pair of objects (Honda et al., section 3.2)."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

from gatecap.arrays import Ints
from gatecap.text.labels import LabelTable, Mention
from gatecap_trainer.papers.honda.settings import Mining
from gatecap_trainer.progress import track
from gatecap_trainer.tokens import Sentence

Pair = tuple[int, int]  # labels, the lower first
_SENTENCES_AT_ONCE = 2048


@dataclass(frozen=True)
class Mined:
    """Places in the corpus."""

    singles: dict[int, list[int]]
    pairs: dict[Pair, list[int]]


def mine(
    sentences: Sequence[Sentence],
    labels: LabelTable,
    settings: Mining,
    described_nouns: Callable[[Sequence[Sentence]], Ints],
) -> Mined:
    """`sentences` are shuffled, so the first to fill a quota are a random sample."""
    singles: dict[int, list[int]] = defaultdict(list)
    pairs: dict[Pair, list[int]] = defaultdict(list)
    for start in track(range(0, len(sentences), _SENTENCES_AT_ONCE), "Mining"):
        to_parse: dict[int, list[Mention]] = {}
        for at in range(start, min(start + _SENTENCES_AT_ONCE, len(sentences))):
            mentions = labels.mentions(sentences[at].tokens)
            for pair in _related(mentions, settings):
                if len(pairs[pair]) < settings.most_for_pair:
                    pairs[pair].append(at)
            # Parsing is slow, so it stops for an object once its quota is full.
            if any(len(singles[x.label]) < settings.most_for_object for x in mentions):
                to_parse[at] = mentions
        parses = described_nouns([sentences[at] for at in to_parse]).tolist() if to_parse else []
        for (at, mentions), nouns in zip(to_parse.items(), parses, strict=True):
            for label in {x.label for x in mentions if _is_described(x, nouns, settings)}:
                if len(singles[label]) < settings.most_for_object:
                    singles[label].append(at)
    described = {label: found for label, found in sorted(singles.items()) if found}
    return Mined(described, {x: pairs[x] for x in sorted(pairs) if described.keys() >= set(x)})


def _related(mentions: list[Mention], settings: Mining) -> set[Pair]:
    """Near enough to be about each other, and too far apart to be one compound."""
    return {
        (min(first.label, second.label), max(first.label, second.label))
        for first, second in combinations(mentions, 2)
        if first.label != second.label
        and settings.least_between_pair <= second.start - first.end <= settings.most_between_pair
    }


def _is_described(mention: Mention, nouns: list[int], settings: Mining) -> bool:
    reach = settings.most_after_adjective + 1
    near = nouns[max(0, mention.start - reach) : mention.start] + nouns[mention.end :][:reach]
    return any(mention.start <= noun < mention.end for noun in near)
