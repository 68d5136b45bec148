"""Other captions for a photo, from captioning it again in other ways."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gatecap import Caption, Captioner, OptionError, Options
from gatecap.images import LOCAL_LIMITS
from gatecap_client.job.settings import Settings

MAX_ALTERNATIVES = 4
_BEAM_WIDTH = 4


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

    def suggest(self, photo: Path, known: set[str]) -> list[dict[str, str]]:
        """Texts that are not `known`, each with how it came about."""
        with self._lock:
            self._captioner = captioner = self._captioner or Captioner.load(
                self._model, precision=self._precision, limits=LOCAL_LIMITS
            )
        first = captioner.caption(photo, self._options)
        found = {first.text: "captioned again"} if first.text not in {"", *known} else {}
        for why, options in self._variations(first):
            if len(found) == MAX_ALTERNATIVES:
                break
            with suppress(OptionError):  # The model may not know an object's name.
                text = captioner.caption(photo, options).text
                if text not in {"", *known}:
                    found.setdefault(text, why)
        return [{"text": text, "why": why} for text, why in found.items()]

    def _variations(self, caption: Caption) -> Iterator[tuple[str, Options]]:
        beam = replace(self._options, beam_width=_BEAM_WIDTH)
        checked = [x for x in caption.words if x.confidence is not None]
        doubtful = sorted(
            checked or [x for x in caption.words if x.is_object],
            key=lambda word: word.probability if word.confidence is None else word.confidence,
        )
        for word in doubtful[:2]:
            yield f"without “{word.word}”", replace(beam, banned=[*beam.banned, word.word])
        others = [x.label for x in caption.objects if x.label not in caption.text]
        for label in [] if beam.prefix else others[:2]:
            article = "an" if label[0] in "aeiou" else "a"
            yield f"about the {label}", replace(beam, prefix=f"{article} {label}")
        yield "wider search", beam
        if len(doubtful) > 1:
            banned = [*beam.banned, *(word.word for word in doubtful)]
            yield "in other words", replace(beam, banned=banned)
