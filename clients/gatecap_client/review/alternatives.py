"""Other captions for a photo, from captioning it again in other ways."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from gatecap import Caption, Captioner, OptionError, Options, Word
from gatecap.display import as_sentence
from gatecap.images import LOCAL_LIMITS
from gatecap.text.tokenizer import is_character
from gatecap_client.job.settings import Settings
from gatecap_client.results import Photo

MAX_ALTERNATIVES = 4
_BEAM_WIDTH = 4
_JOINING_GATE = 0.5  # banning "in" or "of" would give no other caption worth reading
# A caption that opens with one of these shows that a name needs an article.
_ENGLISH = frozenset({"a", "an", "the", "this", "there", "two", "three", "some", "several"})


class Alternatives:
    """The model is loaded when it is first asked, so that a review needs none."""

    def __init__(self, model: Path | None, settings: Settings) -> None:
        fixed = settings.fixed
        self._model = model or settings.model_folder
        self._precision = fixed.get("--precision", "auto")
        self._options = Options(
            max_words=fixed.get("--max-words"),
            unique=fixed.get("--unique"),
            banned=fixed.get("--ban", ()),
            prefix=fixed.get("--prefix", ""),
        )
        self._lock = threading.Lock()
        self._captioner: Captioner | None = None

    def suggest(self, photo: Photo, known: set[str], as_sentences: bool) -> list[dict[str, str]]:
        """Texts that are not `known`, each with how it came about."""
        with self._lock:
            self._captioner = captioner = self._captioner or Captioner.load(
                self._model, precision=self._precision, limits=LOCAL_LIMITS
            )
        own = replace(self._options, prefix=photo.prefix or self._options.prefix)
        first = captioner.caption(photo.path, own)
        found: dict[str, str] = {}
        for why, options in [("captioned again", None), *_variations(first, own)]:
            if len(found) == MAX_ALTERNATIVES:
                break
            with suppress(OptionError):  # A word of the prefix cannot be banned.
                caption = captioner.caption(photo.path, options) if options else first
                text = as_sentence(caption) if as_sentences else caption.text
                if text not in {"", *known}:
                    found.setdefault(text, why)
        return [{"text": text, "why": why} for text, why in found.items()]


def _variations(caption: Caption, options: Options) -> Iterator[tuple[str, Options]]:
    beam, words = replace(options, beam_width=_BEAM_WIDTH), _with_whole_names(caption.words)
    checked = [x for x in words if x.confidence is not None and x.confidence < 1]
    checked = [x for x in checked if x.is_object or x.gate is None or x.gate > _JOINING_GATE]
    doubtful = sorted(
        checked or [x for x in words if x.is_object],
        key=lambda word: word.probability if word.confidence is None else word.confidence,
    )
    for word in doubtful[:2]:
        yield f"without “{word.word}”", replace(beam, banned=[*beam.banned, word.word])
    others = [x.label for x in caption.objects if x.label not in caption.text]
    is_english = any(word.word in _ENGLISH for word in words[:1])
    for label in [] if beam.prefix else others[:2]:
        article = "an" if label[0] in "aeiou" else "a"
        yield (
            f"about the {label}",
            replace(beam, prefix=f"{article} {label}" if is_english else label),
        )
    yield "wider search", beam
    if len(doubtful) > 1:
        banned = [*beam.banned, *(word.word for word in doubtful)]
        yield "in other words", replace(beam, banned=banned)


def _with_whole_names(words: Sequence[Word]) -> list[Word]:
    """The characters of a name share a confidence. Banning only one would give half a name."""

    def name_of(word: Word) -> object:
        return word.confidence if word.is_object and is_character(word.word) else word

    runs = (list(run) for _, run in groupby(words, name_of))
    return [replace(run[0], word="".join(x.word for x in run)) for run in runs]
