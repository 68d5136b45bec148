"""The user's own sheet, in which gatecap fills one column."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

from gatecap_client.escaping import printable
from gatecap_client.job.entry import Entry
from gatecap_client.job.identity import Content
from gatecap_client.job.matcher import Key, Matcher, as_key
from gatecap_client.job.output import Outcome
from gatecap_client.job.walk import Collection
from gatecap_client.outputs.file import some_of
from gatecap_client.outputs.formats.base import Row, RowError
from gatecap_client.outputs.owners import Owner
from gatecap_client.outputs.rows.edits import RowOutput
from gatecap_client.outputs.rows.owners import RowOwners
from gatecap_client.outputs.rows.table import Line
from gatecap_client.results import Photo

log = logging.getLogger(__name__)

NO_ROW = "no row names it"
NO_PHOTO = "rows left as they are, which name no photo or several"


class CatalogueOutput(RowOutput):
    """The keys are the user's, so they say whose each row is. No row is added or taken away."""

    _unmatched: Sequence[str] = ()

    def begin(self, collection: Collection) -> None:
        self.state.set_fact("stamp", None)  # A key may name another photo than it did.
        self.state.set_fact("digests", None)
        super().begin(collection)

    def finish(self) -> None:
        super().finish()
        for line in self._unmatched:
            log.warning("%s", printable(line))
        self._notes[NO_PHOTO] += len(self._unmatched)

    def _plan(self, photo: Photo, entry: Entry | None, done: str) -> Outcome:
        if not (entry and entry.listed):
            return Outcome(skip=NO_ROW, remark=NO_ROW)
        return super()._plan(photo, entry, done)

    def _copy(self, content: Content) -> None:
        """A photo gets its entry from its row."""

    def _deliver(self, old: Entry, new: Entry) -> Outcome:
        return super()._deliver(old, new) if old.listed else Outcome()

    def _belongs(self, entry: Entry, rows: Sequence[Row]) -> bool:
        return not (entry.review and entry.review.source == "deletion")

    def _forget(self, entry: Entry) -> None:
        """Keep the entry, as its row stays."""

    def _owners(self, lines: Sequence[Line]) -> list[Owner | None]:
        found: dict[Key, list[str]] = defaultdict(list)
        matcher = Matcher({as_key(line.name) for line in lines})
        for photo in self.collection or ():
            for key in set(matcher.keys_of(photo, self.origin)) if photo.stamp else ():
                found[key].append(photo.name)
        if self.collection and lines and not found:
            keys = some_of([line.name for line in lines])
            raise RowError(f'no photo has a name that "{self._rows.name_key}" holds: {keys}')

        owners: list[Owner | None] = []
        rows = RowOwners(self._table, self.origin)
        self._unmatched, doubtful = [], []
        for line in lines:
            names, exact = found[as_key(line.name)], PureWindowsPath(line.name.strip()).as_posix()
            names = [exact] if exact in names else names
            if len(names) != 1:
                what = f"several photos, {some_of(names)}" if names else "no photo"
                self._unmatched.append(f"{line.name}: its row names {what}")
            owner = (
                rows.named(names[0])
                if len(names) == 1
                else next(iter(self._table.filed_under(line)), None)
            )
            owners.append(owner)
        for index, former in enumerate(rows.former_owners(lines, owners)):
            line, owner = lines[index], owners[index]
            if owner and (tagged := rows.tagged(line, owner)):
                owners[index] = self._handed_over(line, tagged, owner) or (
                    None if former else owner
                )
                doubtful += [] if owners[index] else [line.name]
        if doubtful:
            raise RowError(
                f"the rows of {some_of(doubtful)} now name other photos than those that their text "
                f'was written for. Put the text right, and empty their "{self._rows.tag_key}"'
            )
        return owners

    def _handed_over(self, line: Line, former: Entry, owner: Owner) -> Owner | None:
        """The row's new photo, which may replace gatecap's cells. None if a person wrote them."""
        entry = self.state.get(owner) if isinstance(owner, int) else Entry(owner)
        assert entry
        text, review = line.text or "", former.review
        is_models = text in former.known and not (review and review.state == "corrected")
        if not (is_models or text in entry.known):
            return None
        known = entry.known if text in entry.known else (text, *(entry.known or [""]))
        entry = replace(entry, known=known, written=entry.written | former.written, pending=True)
        return self.state.put(entry).id
