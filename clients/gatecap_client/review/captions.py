"""Finding and changing the captions of a job."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from gatecap import GatecapError
from gatecap.text.tokenizer import ATTACHED_MARKS
from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry
from gatecap_client.job.state import LETTER, status, words
from gatecap_client.outputs.file import EditError
from gatecap_client.outputs.stored import StoredOutput
from gatecap_client.results import Review, ReviewState

PAGE_SIZE = 50
_PREVIEW_SIZE = 100
_HAS_PHRASE = "status IN ('open', 'accepted', 'corrected') AND instr(words, ?)"

Json = dict[str, Any]


class ChangedElsewhereError(GatecapError):
    """The person has not seen what they would replace."""


class Captions:
    def __init__(self, output: StoredOutput) -> None:
        self._output, self._state = output, output.state

    def counts(self) -> Json:
        query = "SELECT status, count(*) FROM entries WHERE status IS NOT NULL GROUP BY status"
        return dict(self._state.database.execute(query))

    def can_undo(self) -> bool:
        return self._state.last_step() > 0

    def page(self, wanted: str, search: str, after: int | None) -> Json:
        """Doubtful first, from after an entry's id. A review does not change that order."""
        self._take_up(())
        conditions, values = _matching(search)
        conditions.append("status IS NOT NULL" if wanted == "all" else "status = ?")
        values += [] if wanted == "all" else [wanted]
        query = f"FROM entries INDEXED BY by_doubt WHERE {' AND '.join(conditions)}"
        database, total = self._state.database, None
        if after is None:
            total = database.execute(f"SELECT count(*) {query}", values).fetchone()[0]
        else:
            query += " AND (sureness, id) > (SELECT sureness, id FROM entries WHERE id = ?)"
            values.append(after)
        query = f"SELECT id {query} ORDER BY sureness, id LIMIT {PAGE_SIZE}"
        ids = [id for (id,) in database.execute(query, values)]
        self._take_up(map(self.get, ids))
        items = [self.describe(self.get(id)) for id in ids]
        return {"items": items, "total": total, "more": len(ids) == PAGE_SIZE}

    def get(self, id: int) -> Entry:
        if (entry := self._state.get(id)) is None:
            raise ChangedElsewhereError("This photo has left the job. Reload the page.")
        return entry

    def text(self, entry: Entry) -> str:
        """A person reviews the form that the output holds, so that corrections are in its style."""
        return entry.sentence if self._output.has_sentence else entry.text

    def models_text(self, entry: Entry) -> str:
        return self.text(replace(entry, review=None))

    def describe(self, entry: Entry) -> Json:
        result = entry.result(self._output.origin)
        shown, now, models = result.reviewed().caption, self.text(entry), self.models_text(entry)
        if shown and not self._output.has_sentence:
            shown = replace(shown, sentence=None)
        earlier = [review.text for review in self._state.earlier_reviews(entry)]
        plain = entry.caption and entry.caption.text
        offered = dict.fromkeys([models, *(text for text in earlier if text != plain)])
        notes = [entry.error, *(shown.warnings if shown else ())]
        if entry.owners_text:
            notes.append(f"the sidecar keeps its own description: {entry.owners_text}")
        if self._output.held_back(entry):
            notes.append("held back from the output until you accept or correct it")
        return {
            "id": entry.id,
            "name": printable(entry.name),
            "status": status(entry),
            "text": now,
            "record": shown.to_dict() if shown else None,
            "is_models": bool(entry.caption and models == now),
            "earlier": [
                {"text": text, "why": "model's" if text == models else "earlier"}
                for text in offered
                if text not in ("", now)
            ][:3],
            "notes": [printable(note) for note in notes if note],
        }

    def decide(self, id: int, text: str, seen: str) -> Entry:
        """Accept the caption if `text` is what it says, reject it if empty, or else correct it."""
        self._take_up([self.get(id)])
        entry, text = self.get(id), _tidy(text)
        if not self._output.can_write(entry):
            raise ChangedElsewhereError(
                "The photo has moved, or has no sidecar yet. Run `gatecap caption` again first."
            )
        if self.text(entry) not in (seen, text):
            raise ChangedElsewhereError(
                f"The caption of {printable(entry.name)} was changed elsewhere, so your change "
                "was not saved. It is shown as it is now."
            )
        state: ReviewState = "corrected" if text else "rejected"
        is_found_text = status(entry) in ("open", "accepted") and not entry.record
        if text and text == (entry.text if is_found_text else self.models_text(entry)):
            state, text = "accepted", entry.caption.text if entry.caption else text
        return self._set(entry, Review(state, text, "page"), self._state.last_step() + 1)

    def preview(self, find: str, replacement: str) -> Json:
        self._take_up(())
        entries = self._state.select(_HAS_PHRASE, _phrase(find))
        texts = ((printable(x.name), self.text(x)) for x in islice(entries, _PREVIEW_SIZE))
        changes = [
            {"name": name, "before": x, "after": _sub(find, replacement, x)} for name, x in texts
        ]
        return {"count": self._state.count(_HAS_PHRASE, _phrase(find)), "changes": changes}

    def replace(self, find: str, replacement: str, seen_count: int) -> int:
        """One step. Changing a word does not vouch for the rest, so an open caption stays open."""
        self._take_up(self._state.select(_HAS_PHRASE, _phrase(find)))
        if self._state.count(_HAS_PHRASE, _phrase(find)) != seen_count:
            raise ChangedElsewhereError("The captions have changed since the preview. Look again.")
        step, count = self._state.last_step() + 1, 0
        for entry in self._state.select(_HAS_PHRASE, _phrase(find)):
            if (text := _sub(find, replacement, self.text(entry))) != self.text(entry):
                state: ReviewState = "kept" if status(entry) == "open" else "corrected"
                self._set(entry, Review(state if text else "rejected", text, "page"), step)
                count += 1
        return count

    def undo(self) -> list[Entry]:
        """The last step, but for captions that have been edited in the output since."""
        self._take_up(())
        changes = self._state.pop_step()
        self._take_up(filter(None, (self._state.get(id) for id, _, _ in changes)))
        entries = ((self._state.get(id), before, after) for id, before, after in changes)
        return [
            self._set(x, before, None) for x, before, after in entries if x and x.review == after
        ]

    def sentences(self) -> Iterator[str]:
        return (self.text(x) for x in self._state.select("status IN ('accepted', 'corrected')"))

    def _set(self, entry: Entry, review: Review | None, step: int | None) -> Entry:
        return self._output.save(entry, self._output.with_review(entry, review, step))

    def _take_up(self, entries: Iterable[Entry]) -> None:
        with suppress(EditError):  # The review goes on, and writing the output names the cause.
            self._output.take_up_edits(entries)


def _matching(search: str) -> tuple[list[str], list[object]]:
    """Each term is a whole word or its plural, or part of a file's name if it looks like one."""
    conditions, values = [], list[object]()
    for term in search.split():
        forms: list[object] = [words(term + ending) for ending in ("", "s", "es")]
        forms = forms if words(term).strip() else []
        tests = ["0", *["instr(words, ?)"] * len(forms)]
        if re.search(r"[./_\d]", term):
            tests.append("instr(CAST(lower(CAST(name AS TEXT)) AS BLOB), ?)")
            forms.append(os.fsencode(term).lower())
        conditions.append(f"({' OR '.join(tests)})")
        values += forms
    return conditions, values


def _phrase(find: str) -> str:
    if not words(find).strip():
        raise GatecapError("Type a word to find.")
    return words(find)


def _sub(find: str, replacement: str, text: str) -> str:
    def cased(match: re.Match[str]) -> str:
        is_capital = match[0][0].isupper() and not find.strip()[0].isupper()
        return replacement[:1].upper() + replacement[1:] if is_capital else replacement

    edge = f"(?:(?<!{LETTER})|(?!{LETTER}))"
    # A character with a further mark is another character.
    end = f"{edge}(?:(?<={LETTER})|(?![{ATTACHED_MARKS}]))"
    phrase = rf"{end}\W*".join(map(re.escape, words(find).split()))
    return _tidy(re.sub(edge + phrase + end, cased, text, flags=re.IGNORECASE))


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))
