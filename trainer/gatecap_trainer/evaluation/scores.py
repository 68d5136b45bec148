"""The standard caption scores, under pycocoevalcap's keys and on its scale."""

import logging
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from subprocess import CalledProcessError
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.spice.spice import Spice

from gatecap.errors import SetupError
from gatecap_trainer.evaluation.java import has_java
from gatecap_trainer.evaluation.meteor import meteor
from gatecap_trainer.evaluation.tokenisers import TOKENISERS, tokeniser_for

logger = logging.getLogger(__name__)

Key = TypeVar("Key")
PhotoScores = NDArray[np.float64]

METRICS = ("bleu", "meteor", "rouge", "cider", "spice")
_NEED_JAVA = ("meteor", "spice")


@dataclass(frozen=True)
class Tokenised:
    """Captions, and for each its references, ready to score."""

    captions: list[str]
    references: list[list[str]]
    tokeniser: str

    def photo_ciders(self) -> PhotoScores:
        """Word weights come from these references, so a photo's score depends on the set."""
        return np.asarray(Cider().compute_score(*self._by_photo())[1], dtype=np.float64)

    def scores(self, metrics: Collection[str]) -> dict[str, float]:
        scores: dict[str, float] = {}
        if "bleu" in metrics:
            values = Bleu(4).compute_score(*self._by_photo(), verbose=0)[0]
            scores |= {f"Bleu_{n}": float(value) for n, value in enumerate(values, 1)}
        if "meteor" in metrics:
            scores["METEOR"] = meteor(
                self.captions, self.references, self.tokeniser in ("PTB", "plain")
            )
        if "rouge" in metrics:
            scores["ROUGE_L"] = float(Rouge().compute_score(*self._by_photo())[0])
        if "cider" in metrics:
            scores["CIDEr"] = float(self.photo_ciders().mean())
        if "spice" in metrics:
            scores["SPICE"] = self._spice()
        return scores

    def _by_photo(self) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
        return dict(enumerate(self.references)), {i: [c] for i, c in enumerate(self.captions)}

    def _spice(self) -> float:
        logger.warning("SPICE is untested here. Its first use downloads Stanford CoreNLP.")
        try:
            with redirect_stdout(sys.stderr):
                return float(Spice().compute_score(*self._by_photo())[0])
        except (OSError, CalledProcessError) as error:
            raise SetupError(
                f"SPICE failed: {error}. It needs the network once, write access to "
                "pycocoevalcap's folder and 8 GB for Java. Or leave it out of --metrics."
            ) from error


def score_captions(
    captions: Mapping[Key, str],
    references: Mapping[Key, list[str]],
    metrics: Collection[str] | None = None,
) -> dict[str, float]:
    """Score each caption against the references under its key. See `choose_metrics`."""
    chosen = choose_metrics(metrics)
    if missing := [key for key in captions if not references.get(key)]:
        raise SetupError(f"{missing[0]} has a caption but no references. Give it one or more.")
    return tokenise(list(captions.values()), [references[key] for key in captions]).scores(chosen)


def quick_cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> PhotoScores:
    """Each photo's CIDEr, with no Java. The mean is the corpus score."""
    return tokenise(captions, references, use_java=False).photo_ciders()


def choose_metrics(wanted: Collection[str] | None) -> tuple[str, ...]:
    """Check names from `METRICS`. None stands for all but SPICE, less METEOR without Java."""
    if wanted is None:
        if has_java():
            return ("bleu", "meteor", "rouge", "cider")
        logger.warning("Java was not found: METEOR is left out, and a plain tokeniser is used.")
        return ("bleu", "rouge", "cider")
    for name in wanted:
        if name not in METRICS:
            raise SetupError(f'there is no metric "{name}". Choose from {", ".join(METRICS)}.')
        if name in _NEED_JAVA and not has_java():
            raise SetupError(f"{name} needs Java, which was not found. Install it, or drop {name}.")
    return tuple(wanted)


def tokenise(
    captions: Sequence[str], references: Sequence[Sequence[str]], *, use_java: bool = True
) -> Tokenised:
    """Choose a tokeniser and apply it. English gets Stanford's, where there is Java."""
    if len(captions) != len(references):
        raise ValueError(f"{len(captions)} captions, but references for {len(references)}")
    if not captions:
        raise SetupError("there are no captions to score.")
    texts = [text for own in references for text in own]
    name = tokeniser_for(texts, "PTB" if use_java and has_java() else "plain")
    lines = iter(TOKENISERS[name]([*captions, *texts]))
    tokenised = [next(lines) for _ in captions]
    kept = [[line for _ in own if (line := next(lines))] for own in references]
    if not all(kept):
        empty = list(references[kept.index([])])
        raise SetupError(f"a photo's references, {empty}, hold no words. Correct or remove them.")
    return Tokenised(tokenised, kept, name)
