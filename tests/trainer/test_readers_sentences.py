import csv
import gzip
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatecap import SetupError
from gatecap_trainer.readers.texts import read_texts

A, B = "A dog runs, then sleeps.", "Un café près du lac."


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentences")

    def read(name, content, column=None):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_texts([folder / name], column).sentences

    return read


FILES = {
    "plain.txt": f"\n  {A}\n\n{B}",
    "commas.csv": f'id,caption\n1,"{A}"\n2,{B}\n',
    "semicolons.CSV": f"ID; Caption ;\n1;{A};\n;;\n\n2;{B};\n",
    "stated.csv": f"sep=;\nid;text\n1;{A}\n2;{B}\n",
    "titled.csv": f'Captions,\nExported in May,\n\nid,caption\n1,"{A}"\n2,{B}\n',
    "joined.csv": f'id,caption\n1,"{A}"\nid,caption\n2,{B}\n',
    "fenced.csv": f'```csv\ncaption\n"{A}"\n{B}\n```\n',
    "unquoted.csv": f"caption\n{A}\n{B}\n",
    "headless.csv": f"{A}\n{B}\n",
    "broken-cell.csv": f'id,caption\n1,"A dog runs,\nthen sleeps."\n2,{B}\n',
    "conceptual.tsv": f"# Exported in May\n{A}\thttp://a/1.jpg\n{B}\thttp://a/2.jpg\n",
    "flickr.token": f"1.jpg#0\t{A}\n1.jpg#1\t{B}\n",
    "flickr.csv": f"image_name| comment_number| comment\n1.jpg| 0| {A}\n1.jpg| 1| {B}\n",
    "table.txt": f'image,caption\n1.jpg,"{A}"\n2.jpg,{B}\n',
    "records.jsonl": f'{{"Text": "{A}"}}\n\n{{"text": null}}\n{{"text": "{B}"}}\n',
    "lines.json": f'{{"caption": "{A}"}}\n{{"caption": "{B}"}}\n',
    "one.jsonl": json.dumps({"id": 1, "captions": [A, B]}),
    "list.json": json.dumps([A, B]),
    "coco.json": json.dumps({"Annotations": [{"caption": A}, {"caption": B}]}, indent=1),
    "karpathy.json": json.dumps(
        {
            "images": [{"sentences": [{"tokens": ["a"], "raw": x} for x in (A, None, B)]}],
            "dataset": "x",
        }
    ),
    "described.json": json.dumps({"info": {"description": "x"}, "text": "x", "data": [A, B]}),
    "by-photo.json": json.dumps({"a.b.jpg": [A], "c.PNG": B}),
    "kohya.json": json.dumps({"a.jpg": {"caption": A, "tags": "x"}, "7": {"caption": B}}),
    "foreign.csv": f"Beschreibung\n{A}\n{B}\n",
    "titles.csv": f"Product Name\n{A}\n{B}\n",
    "shop.csv": f'Our range,\n\nsku,title\nx1,"{A}"\nx2,{B}\n',
    "both.csv": f'Title,Our range\ntitle,caption\nx,"{A}"\ny,{B}\n',
    "coco.dat": json.dumps({"images": [], "annotations": [{"caption": A}, {"caption": B}]}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_sentences(read, name):
    assert read(name, FILES[name]) == [A, B]
    windows = FILES[name].replace("\n", "\r\n").encode("utf-16")
    assert read(f"{name}.gz", gzip.compress(windows)) == [A, B]


def test_a_column_is_chosen_by_name_or_number(read):
    table = f"Légende;text\n{A};x\n{B};y\n"
    assert read("a.csv", table, "LÉGENDE") == read("a.csv", table, "1") == [A, B]
    assert read("a.jsonl", json.dumps({"text": "x", "Alt Fr": B}), "alt_fr") == [B]
    assert read("a.txt", A, "caption") == [A]


def test_a_stray_quote_in_tsv_swallows_no_rows(read):
    lines = ['"Stop" says the sign', '"never closed at all', "a third row here"]
    assert read("a.tsv", "".join(f"{line}\thttp://a\n" for line in lines)) == lines


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt"])
@pytest.mark.parametrize("lines", [["Tiramisu", "Apple pie", "Soup"], ["猫在玩耍", "小狗"]])
def test_one_column_of_short_titles_needs_no_header(read, name, lines):
    assert read(name, "\n".join(lines)) == lines


@pytest.mark.parametrize("first", ["photo, text, red", "sign,text,red", "a sign; text; red"])
def test_commas_never_make_a_txt_a_table(read, first):
    lines = [first, *(first.replace("text", f"tag {n}") for n in range(9))]
    assert read("a.txt", "\n".join(lines)) == lines


def test_plain_text_stays_text(read):
    lines = ["[laughs] a man, a plan", '"quoted", she said', "text, and more", "# one"]
    assert read("a.txt", "\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("a.csv", "id,caption\n1,a\n", "text", 'no column "text"; it has "id", "caption"'),
        ("a.csv", "text,caption\na,b\n", None, 'several columns .* "text", "caption"'),
        ("a.csv", f"id,titre\n1,{B}\n2,{B}\n", None, 'which column .* "id", "titre"'),
        ("a.csv", f"title,légende\n{B},{B}\n", None, 'it has "title", "légende"'),
        ("a.csv", f"No.,What the photo shows\n1,{B}\n2,{B}\n", None, '"What the photo shows"'),
        ("a.csv", f"Object description\n{B}\n{B}\n", None, 'starts with "Object description"'),
        ("a.csv", "id,caption\n1,a\n", "3", "no column 3; it has 2"),
        ("a.csv", f"id,caption\n1,{B}\n2,{A}\n", None, "line 3: 3 cells"),
        ("a.csv", 'id,caption\n1,a\n2,"b\n3,c\n', None, "line 3: a quoted cell"),
        ("a.csv", "file_name\n1.jpg\n2.jpg\n", None, 'which column .* "file_name"'),
        ("a.csv", "id,caption\n", None, "holds no sentences"),
        ("a.txt", "", None, "holds no sentences"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', None, "not valid JSON .* from line 2"),
        ("a.jsonl", '{"text": "a"}\n{"text": 7}\n', None, "line 2: 7 is not text"),
        ("a.json", '{"annotations": [\n{"caption": "a"},\n{"capt', None, "line 3, .*not valid"),
        ("a.json", '{"data": [{"text": "a"}, {"text": 7}]}', None, "entry 2: 7 is not text"),
        ("a.json", '{"annotations": [{"bbox": []}]}', None, 'no field "caption"; it has "bbox"'),
    ],
)
def test_an_unclear_file_gets_its_cause(read, name, content, column, message):
    with pytest.raises(SetupError, match=message):
        read(name, content, column)


words = st.text("abcXYZé猫,;|\"'\\:{[#", min_size=1, max_size=6)
sentences = st.lists(st.lists(words, min_size=3, max_size=6).map(" ".join), min_size=1, max_size=8)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


@given(
    sentences,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations(["id", "caption", "source"]),
    st.sampled_from(["", "My photos\r\n\r\n"]),
    encodings,
)
def test_a_written_table_reads_back(read, texts, delimiter, quoting, columns, title, encoding):
    file = io.StringIO()
    writer = csv.DictWriter(file, columns, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows({"id": n, "caption": text, "source": "web"} for n, text in enumerate(texts))
    assert read("a.csv", (title + file.getvalue()).encode(encoding)) == texts


@given(sentences, st.sampled_from([None, 2]), st.booleans(), encodings)
def test_written_json_reads_back(read, texts, indent, escaped, encoding):
    records = [{"image_id": 1, "caption": text} for text in texts]
    coco = json.dumps({"annotations": records}, indent=indent, ensure_ascii=escaped)
    lines = "\n".join(json.dumps(record, ensure_ascii=escaped) for record in records)
    assert read("a.json", coco.encode(encoding)) == read("a.jsonl", lines.encode(encoding)) == texts


fragments = st.sampled_from([*'{}[]",;:\t\n 1', "caption", '"caption":', '"annotations":', A])


@given(
    st.binary() | st.lists(fragments, max_size=30).map("".join),
    st.sampled_from(["a.txt", "a.csv", "a.tsv", "a.json", "a.jsonl"]),
)
def test_any_content_gives_sentences_or_a_message(read, content, name):
    with suppress(SetupError):
        assert all(text and "\n" not in text for text in read(name, content))
