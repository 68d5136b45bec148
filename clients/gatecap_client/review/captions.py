"""A job's captions as the page lists them, and the changes that it sends back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from gatecap import GatecapError
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry
from gatecap_client.outputs.file import EditError
from gatecap_client.outputs.stored import StoredOutput
from gatecap_client.results import Review, sureness

_EARLIER_TEXTS = 3
_GONE = "the photo has left the job"

Json = dict[str, Any]


@dataclass(frozen=True)
class Change:
    """A new review for a photo, and what the page showed of that photo before."""

    id: int
    name: str
    models: str
    seen: Review | None
    review: Review | None


class Captions:
    def __init__(self, output: StoredOutput) -> None:
        self._output, self._state = output, output.state

    def order(self) -> list[int]:
        """The entries' ids, doubtful first. A review does not change the order."""
        self._read_edits(())
        query = "SELECT id FROM entries WHERE status IS NOT NULL ORDER BY sureness, id"
        return [id for (id,) in self._state.database.execute(query)]

    def get(self, id: int) -> Entry:
        if (entry := self._state.get(id)) is None:
            raise GatecapError(_GONE)
        return entry

    def text(self, entry: Entry) -> str:
        """A person reviews the form that the output holds, so that corrections are in its style."""
        return entry.sentence if self._output.has_sentence else entry.text

    def models_text(self, entry: Entry) -> str:
        return self.text(replace(entry, review=None))

    def describe(self, ids: Sequence[int], *, brief: bool = False) -> list[Json]:
        """The entries as photo.js has them. A brief one has only what search and sorting need."""
        self._read_edits(() if brief else self._entries(ids))
        return [self._brief(x) if brief else self._whole(x) for x in self._entries(ids)]

    def apply(self, changes: Sequence[Change]) -> dict[int, str]:
        """Make the changes, and give the reason for each refusal. A repeated one does no harm."""
        self._read_edits(self._entries(change.id for change in changes))
        return {change.id: why for change in changes if (why := self._apply(change))}

    def sentences(self) -> Iterator[str]:
        return (self.text(x) for x in self._state.select("status IN ('accepted', 'corrected')"))

    def _apply(self, change: Change) -> str | None:
        entry = self._state.get(change.id)
        if entry is None or printable(entry.name) != change.name:
            return _GONE
        if not self._output.can_write(entry):
            return "the photo has moved, or has no sidecar yet. Run `gatecap caption` again first"
        models, review = self.models_text(entry), change.review
        if _gist(self._shown(entry)) == _gist(review):
            return None
        if _gist(self._shown(entry)) != _gist(change.seen) or models != change.models:
            return "the caption was changed elsewhere, and is shown as it is now"
        if review and review.text == models and review.state != "corrected" and entry.caption:
            review = replace(review, text=entry.caption.text)
        self._output.save(entry, self._output.with_review(entry, review))
        return None

    def _shown(self, entry: Entry) -> Review | None:
        return entry.review and replace(entry.review, text=self.text(entry))

    def _brief(self, entry: Entry) -> Json:
        caption, review = entry.result(self._output.origin).caption, self._shown(entry)
        objects = [{"label": found.label} for found in caption.objects] if caption else []
        return {
            "id": entry.id,
            "name": printable(entry.name),
            "sureness": sureness(caption) if caption or not review else 1,
            "record": caption and {"text": self.models_text(entry), "objects": objects},
            "review": review and asdict(review),
            "error": None if entry.has_caption else printable(entry.error or "not captioned yet"),
            "brief": True,
        }

    def _whole(self, entry: Entry) -> Json:
        caption = entry.result(self._output.origin).caption
        if caption and not self._output.has_sentence:
            caption = replace(caption, sentence=None)
        notes = [entry.error] if entry.error and entry.has_caption else []
        if entry.owners_text:
            notes.append(f"the sidecar keeps its own description: {entry.owners_text}")
        if self._output.held_back(entry):
            notes.append("held back from the output until you accept or correct it")
        earlier = dict.fromkeys(review.text for review in self._state.earlier_reviews(entry))
        others = [text for text in earlier if text not in ("", caption and caption.text)]
        return self._brief(entry) | {
            "record": caption and caption.to_dict(),
            "notes": list(map(printable, notes)),
            "alternatives": [{"text": x, "why": "earlier"} for x in others[:_EARLIER_TEXTS]],
            "brief": False,
        }

    def _entries(self, ids: Iterable[int]) -> Iterator[Entry]:
        return filter(None, map(self._state.get, ids))

    def _read_edits(self, entries: Iterable[Entry]) -> None:
        with suppress(EditError):  # The review goes on, and writing the output names the cause.
            self._output.read_edits(entries)


def _gist(review: Review | None) -> Review | None:
    """What it says, wherever it was said."""
    return review and replace(review, source="page")
