"""What became of a user's sentences and labels."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from gatecap.bundle.manifest import Manifest
from gatecap.errors import SetupError
from gatecap.files import absolute, atomic_file, cache_folder, cause_of
from gatecap.text.encoding import encoding_example, is_code_page
from gatecap.text.labels import LabelTable
from gatecap.text.spreadsheets import as_text
from gatecap.text.tokenizer import TOKENIZERS, is_character
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.readers.text import tidy
from gatecap_trainer.readers.texts import Texts
from gatecap_trainer.tokens import Sentence
from gatecap_trainer.vector_cache import key_of

_MAX_LISTED = 20


def describe_files(texts: Texts) -> Iterator[str]:
    """A line for each file or folder given. A code page gets an example, to check it by."""
    for given, group in groupby(texts.files, lambda file: file.given_as):
        files = list(group)
        count = sum(len(file.places) for file in files)
        within = f" in {len(files):,} files" if len(files) > 1 else ""
        encodings = Counter(file.encoding for file in files)
        yield f"Read {given}: {count:,} sentences{within}, as {' and '.join(encodings)}."
        for encoding in filter(is_code_page, encodings):
            places = (at for file in files if file.encoding == encoding for at in file.places)
            if example := encoding_example(texts.sentences[at] for at in places):
                yield f'  {encoding} gives "{tidy(example)}". If that is wrong, pass --encoding.'


def describe_sentences(corpus: Corpus) -> Iterator[str]:
    kept, different = sum(corpus.weights), len(corpus.sentences)
    repeats = f" ({different:,} different)" if different < kept else ""
    yield f"Sentences: {kept:,} kept{repeats}, {len(corpus.dropped_lines):,} dropped."
    for reason, count in corpus.dropped.items():
        yield f"  {count:>9,}  {reason}"


def cached_list_for(output: Path) -> Path:
    """Where the dropped lines go when `output` must not hold them."""
    return cache_folder("dropped", key_of(bytes(absolute(output))).hex()[:12]) / "dropped.csv"


def write_dropped(path: Path, corpus: Corpus, texts: Texts) -> None:
    """Write the dropped lines as CSV. `corpus` was built from `texts.sentences`."""
    try:
        with atomic_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            table.writerow(["file", "line", "reason", "text"])
            for place, text, reason in corpus.dropped_lines:
                source, line = texts.origin(place)
                table.writerow([as_text(tidy(str(source))), line, reason, as_text(text)])
    except OSError as error:
        raise SetupError(f"cannot write {path}: {cause_of(error, path)}.") from error


def describe_vocabulary(corpus: Corpus) -> str:
    times = corpus.rules.min_count
    seen = f" are seen {times} times or more" if times > 1 else ""
    return f"{_unit(corpus.words).capitalize()}: {len(corpus.words):,}{seen}."


def describe_writable(manifest: Manifest, given: LabelFile | None = None) -> Iterator[str]:
    if lexicon := manifest.lexicon:
        others = len(manifest.vocabulary) + len(lexicon.words) + len(lexicon.looks)
        yield f"The model can write {len(manifest.labels):,} names and {others:,} other words."
        return
    words = set(manifest.vocabulary)
    yield f"The model can write {len(words):,} {_unit(words)}."
    table = LabelTable(given.labels if given else (), TOKENIZERS[manifest.tokenizer])
    forms = zip(table.labels, table.phrases, strict=True)
    if lacking := [x.name for x, phrases in forms if not any(map(words.issuperset, phrases))]:
        yield f"  Your labels that it cannot write: {listed(lacking)}"


def describe_labels(corpus: Corpus, labels: LabelChoice) -> Iterator[str]:
    if not corpus.is_english:
        yield "The text is not English, so no built-in name or plural is used (text.english)."
    if labels.is_empty:
        yield "Labels: none, so captions will have no object words, and records no objects."
        yield '  To have them, pass --labels with one a line, as "name: other form, other form".'
        return
    yield f"Labels: {len(labels.table):,}, found by the {labels.detector} detector."
    if labels.own:
        yield f"  Object words from your text: {', '.join(label.name for label in labels.own)}"
        yield "  Add others with --labels, and remove any with --not-objects."
    unmentioned = _unmentioned(labels.table, corpus.sentences)
    given = {label.name for label in labels.given.labels} if labels.given else set()
    if yours := [name for name in unmentioned if name in given]:
        yield f"  Your labels that no sentence mentions, so no caption will: {listed(yours)}"
    if others := [name for name in unmentioned if name not in given]:
        yield f"  Built-in labels that no sentence mentions: {listed(others)}"


def _unit(tokens: Iterable[str]) -> str:
    return "words and characters" if any(map(is_character, tokens)) else "words"


def _unmentioned(labels: LabelTable, sentences: Sequence[Sentence]) -> list[str]:
    left = set(range(len(labels)))
    for sentence in sentences:
        left -= {mention.label for mention in labels.mentions(sentence.tokens)}
        if not left:
            break
    return [labels.labels[at].name for at in sorted(left)]


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f", and {more} more" if more > 0 else "")
