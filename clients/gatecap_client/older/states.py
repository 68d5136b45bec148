"""Upgrading a job's state of version 1 or 2."""

import base64
import csv
import html
import json
import os
import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from gatecap import Caption, DetectedObject, Word
from gatecap_client.escaping import json_line
from gatecap_client.job.entry import Entry, Place, as_record
from gatecap_client.job.settings import FORMAT, MODEL, TRIGGER
from gatecap_client.job.state import State, utf8
from gatecap_client.outputs.formats import Format, FormatName, make_format
from gatecap_client.outputs.formats.base import NAME, Row, RowFormat, SidecarFormat
from gatecap_client.outputs.formats.table import FORMAT_1_COLUMNS, Csv
from gatecap_client.outputs.rows.table import checksums
from gatecap_client.results import sureness

_OLDER_COLUMNS = (
    "id, name, stamp, digest, place, outdated, listed, pending, rank, serial, review, error, "
    "deleted_keywords, known, sidecar, sidecar_stamp, owners_text, keywords, contents, record, "
    "thumbnail"
)


def migrate(state: State, version: int, sidecar_suffix: str) -> None:
    settings = state.fact("settings") or {}
    name: FormatName = settings.get(FORMAT) or ("xmp" if sidecar_suffix == ".xmp" else "sidecar")
    format, filed = make_format(name, trigger=settings.get(TRIGGER, "")), {}
    if version == 1:
        _from_version_1(state, format, settings.get(MODEL, ""))
    else:
        database = state.database
        database.execute(
            f"INSERT INTO entries ({_OLDER_COLUMNS}) SELECT {_OLDER_COLUMNS} FROM older"
        )
        filed = dict(database.execute("SELECT id, filed_as FROM older WHERE filed_as IS NOT NULL"))
        database.execute("DELETE FROM facts WHERE key LIKE 'left at %'")
    if "--prefix" in settings:
        state.set_fact("settings", {"--detail": None} | settings)

    query = "SELECT id FROM entries ORDER BY rank, id"
    for entry in filter(
        None, (state.get(id) for (id,) in state.database.execute(query).fetchall())
    ):
        entry = replace(entry, digest=entry.digest or entry.stamp)
        if isinstance(format, RowFormat):
            entry = _with_rows_apart(state, entry, format, json.loads(filed.get(entry.id, '""')))
        elif isinstance(format, SidecarFormat):
            # Version 2 kept the name of a sidecar that another photo had taken over. It also left
            # the model's alt text and keywords beside a corrected description.
            claimant = state.database.execute(
                "SELECT name FROM claims WHERE sidecar = ?", (os.fsencode(entry.sidecar),)
            ).fetchone()
            is_held = entry.has_name and claimant in (None, (os.fsencode(entry.name),))
            is_stale = entry.is_persons and not format.holds_only_the_caption
            entry = replace(
                entry, sidecar=entry.sidecar if is_held else "", pending=entry.pending or is_stale
            )
        state.put(entry)
    for row in state.fact("nameless rows") or ():
        state.database.execute(
            "INSERT INTO rows VALUES (NULL, NULL, x'', x'', ?)", (json_line(row),)
        )
    state.set_fact("nameless rows", None)
    state.set_fact("serial", state.highest("serial"))


def _with_rows_apart(state: State, entry: Entry, format: RowFormat, filed_as: str) -> Entry:
    """Until version 3, an entry held its rows, and forgot the model's text once that was edited."""
    rows = [json.loads(content) for content in entry.contents]
    for row in rows:
        name = utf8(row[NAME])
        filed = utf8(filed_as) or (name if entry.listed and not entry.pending else None)
        values = entry.id, name, filed, json_line(row)
        state.database.execute("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?)", values)
        state.database.execute("REPLACE INTO row_names VALUES (?, ?)", (name, entry.id))
    models = format.row(replace(entry, review=None).result(Path()))
    earlier = [text for text in [format.text(models)] if text and text not in entry.known]
    written = checksums(format, models) | checksums(format, rows[0]) if rows else frozenset()
    known = (*earlier, *entry.known) if entry.known else (*earlier, "")
    return replace(entry, contents=(), known=known, written=written)


def _from_version_1(state: State, format: Format | SidecarFormat, model: str) -> None:
    """Version 1 kept only what it had rendered for each photo."""
    sidecars = dict(state.database.execute("SELECT name, sidecar FROM claims"))
    query = "SELECT name, id, stamp, content, failed, live, written FROM older"
    rows = state.database.execute(f"{query} ORDER BY name, live, id")

    for key, versions in groupby(rows, lambda row: row[0]):
        entry = Entry(os.fsdecode(key))
        # All but the last were replaced, though the output may still hold them.
        for index, (_, id, stamp, content, failed, live, written) in enumerate(versions):
            entry = replace(entry, id=id, stamp=stamp, rank=id, serial=id, pending=index > 0)
            entry = replace(entry, outdated=not live, listed=bool(live and content))
            entry = replace(entry, place=Place.HERE if live else Place.AWAY)
            if isinstance(format, SidecarFormat):
                sidecar = os.fsdecode(sidecars.get(key, b""))
                entry = replace(entry, sidecar=sidecar, pending=not written)
                entry = _from_sidecar(entry, format, content, model)
            elif isinstance(format, RowFormat):
                entry = _from_row(entry, format, content, model, failed=failed)
            else:
                entry = _from_gallery(entry, content.decode(), model)
        state.put(entry)

    if isinstance(format, Csv):
        state.set_fact("layout", format.layout | {"columns": FORMAT_1_COLUMNS})
    state.set_fact("header", None)
    state.set_fact("incomplete", True)


def _from_sidecar(entry: Entry, format: SidecarFormat, content: bytes, model: str) -> Entry:
    text = format.text_in(content)
    keywords = () if format.holds_only_the_caption else tuple(json.loads(content)["keywords"])
    objects = tuple(DetectedObject(label, 1) for label in keywords)
    caption = replace(_bare(format.plain(text), model), objects=objects)
    entry = replace(entry, record=as_record(caption), contents=(*entry.contents, content))
    return replace(entry.knowing(text), keywords=() if entry.pending else keywords)


def _from_row(entry: Entry, format: RowFormat, content: bytes, model: str, failed: bool) -> Entry:
    if not content:
        return replace(entry, record=b"", contents=(), error="it could not be captioned")
    row: Row
    if isinstance(format, Csv):
        cells = next(csv.reader([content.decode()], quoting=csv.QUOTE_NONNUMERIC))
        row = dict(zip(FORMAT_1_COLUMNS, cells, strict=True))
    else:
        (row,) = format.read(content)
    entry = replace(entry, contents=(json_line(row),), record=b"", error=row.get("error") or None)
    if failed:
        return entry
    text = format.text(row) or ""
    caption = format.caption(row) or _bare(format.plain(text), model)
    return replace(entry.knowing(text), record=as_record(caption))


def _from_gallery(entry: Entry, figure: str, model: str) -> Entry:
    def find(pattern: str) -> list[str]:
        return [html.unescape(found) for found in re.findall(pattern, figure)]

    notes = tuple(find('<p class="note">(.*?)</p>'))
    if not (pictures := find('base64,(.*?)"')):
        return replace(entry, record=b"", error=notes[0], rank=sureness(None))
    spans = re.findall(r'title="(?:no gate|gate ([\d.]+)), probability ([\d.]+)">(.*?)<', figure)
    words = tuple(
        Word(html.unescape(word), float(gate) if gate else None, float(probability), False)
        for gate, probability, word in spans
    )
    labels = find('<p class="objects">(.*?)</p>')[0].split(", ")
    objects = tuple(DetectedObject(label, 0) for label in labels if label)
    familiarity = next(map(float, find(r"familiarity ([\d.]+)</p>")), None)
    caption = Caption(" ".join(x.word for x in words), words, objects, notes, model, familiarity)
    entry = replace(entry, record=as_record(caption), error=None, rank=sureness(caption))
    return replace(entry, thumbnail=base64.b64decode(pictures[0]))


def _bare(text: str, model: str) -> Caption:
    return Caption(
        text, tuple(Word(word, None, 1.0, False) for word in text.split()), (), (), model
    )
