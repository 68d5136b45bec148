"""Reading and editing a job's outputs as another program would. The photos are in `photos`."""

import csv
import html
import json
import re
from pathlib import Path

METADATA = Path("photos/metadata.jsonl")
MINE = "Zoë's café, at dusk"
FLAGS = {name: ("-o", name) for name in ("out.csv", "out.jsonl", "out.json", "out.txt")}
FLAGS |= {name: ("-f", name) for name in ("metadata", "sidecar", "xmp")}
_SUFFIXES = {"sidecar": ".txt", "xmp": ".xmp"}
_DESCRIPTION = re.compile(r"(?s)(<dc:description.*?x-default.)(?:/>|>(.*?)</rdf:li>)")


def captions(kind, field="text", names=None) -> dict[str, str]:
    if kind in _SUFFIXES:
        names = names or sorted(
            x.relative_to("photos").as_posix() for x in Path("photos").rglob("*.jpg")
        )
        sidecars = {name: Path("photos", name).with_suffix(_SUFFIXES[kind]) for name in names}
        texts = {name: x.read_text() for name, x in sidecars.items() if x.exists()}
        if kind == "xmp":
            return {
                name: html.unescape(_DESCRIPTION.search(x)[2] or "") for name, x in texts.items()
            }
        return {name: text.strip() for name, text in texts.items()}
    rows = read_rows(kind)
    found = {row["file_name"]: row.get(field, row.get("caption")) for row in rows}
    assert len(found) == len(rows), "a photo has two rows"
    return found


def edit(kind, name, text, field="text"):
    """None deletes the row."""
    if kind in _SUFFIXES:
        path = Path("photos", name).with_suffix(_SUFFIXES[kind])
        if kind == "xmp":
            text = _DESCRIPTION.sub(rf"\1>{html.escape(text)}</rdf:li>", path.read_text(), 1)
        path.write_text(text)
        return
    rows = read_rows(kind)
    (row,) = (row for row in rows if row["file_name"] == name)
    row["caption" if kind == "out.json" else field] = text
    if text is None:
        rows.remove(row)
    write_rows(kind, rows)


def write_rows(kind, rows):
    with _path(kind).open("w", newline="") as file:
        if kind == "out.csv":
            writer = csv.DictWriter(file, list({key: 0 for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
        elif kind == "out.json":
            json.dump(rows, file, indent=1)
        elif kind == "out.txt":
            file.writelines("{file_name}\t{text}\n".format(**row) for row in rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def _path(kind):
    return METADATA if kind == "metadata" else Path(kind)


def read_rows(kind):
    with _path(kind).open(encoding="utf-8-sig", newline="") as file:
        if kind == "out.csv":
            return list(csv.DictReader(file))
        if kind == "out.txt":
            return list(csv.DictReader(file, ["file_name", "text"], delimiter="\t"))
        return json.load(file) if kind == "out.json" else list(map(json.loads, file))
