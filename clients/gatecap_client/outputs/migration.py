"""From a state of version 1, which kept only what it had rendered for each photo."""

import base64
import csv
import html
import json
import os
import re
from dataclasses import replace
from itertools import groupby

from gatecap import Caption, DetectedObject, Word
from gatecap_client.escaping import json_line
from gatecap_client.job.entry import Entry, Place, as_record
from gatecap_client.job.settings import FORMAT, MODEL, TRIGGER
from gatecap_client.job.state import State
from gatecap_client.outputs.formats import FormatName, make_format
from gatecap_client.outputs.formats.base import NAME, Row, RowFormat, SidecarFormat
from gatecap_client.outputs.formats.table import FORMAT_1_COLUMNS, Csv
from gatecap_client.results import sureness


def migrate(state: State, sidecar_suffix: str) -> None:
    settings = state.fact("settings") or {}
    model, trigger = settings.get(MODEL, ""), settings.get(TRIGGER, "")
    name: FormatName = settings.get(FORMAT) or ("xmp" if sidecar_suffix == ".xmp" else "sidecar")
    format = make_format(name, trigger=trigger)
    sidecars = dict(state.database.execute("SELECT name, sidecar FROM claims"))
    query = "SELECT name, id, stamp, content, failed, live, written FROM format_1"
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
        if isinstance(format, RowFormat) and entry.contents:
            state.add_row_name(json.loads(entry.contents[0])[NAME], entry)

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
