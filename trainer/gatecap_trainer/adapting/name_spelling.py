"""The capitals and marks of the user's names, such as "Reid & Taylor blazer"."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from gatecap.bundle.manifest import Manifest
from gatecap.decoding.spelling import capitalised, pair_feature, sentence_case
from gatecap.text.labels import Label, LabelTable
from gatecap.text.pieces import Piece, cut
from gatecap.text.vocabulary import split_words


def as_written(labels: Sequence[Label], lines: Iterable[str]) -> dict[str, list[Piece]]:
    """Each name's words, as the first line that has it spells them."""
    table = LabelTable(Label(x.name) for x in labels)
    written: dict[str, list[Piece]] = {}
    for line in reversed(list(lines)):
        pieces = cut(line, words := split_words(line))[0]
        written |= {labels[at].name: pieces[start:end] for at, start, end in table.mentions(words)}
    return written


def with_spellings(
    manifest: Manifest, written: Mapping[str, Sequence[Piece]], common: set[str]
) -> Manifest:
    """A `common` word takes a capital only within its name: "Red Rock", but "a red car"."""
    spelling = manifest.spelling or sentence_case()
    forms, capitals = dict(spelling.forms), dict(spelling.capitals)
    marks = {mark: dict(weights) for mark, weights in spelling.marks.items()}
    for name, pieces in written.items():
        words = name.split()
        # In a list, "Golden retriever" has a capital only because it starts a line.
        is_listed = all(x.form.islower() for x in pieces[1:])
        for at, (word, piece) in enumerate(zip(words, pieces, strict=True)):
            is_plain = piece.form == capitalised(word, False)
            if piece.form == word or (is_plain and is_listed and word in common):
                continue
            if word not in common or not is_plain:
                forms[word] = piece.form
            elif at:
                capitals[f"and before {words[at - 1]} {word}"] = 1.0
            else:
                capitals[f"and next {word} {words[1]}"] = 1.0
        for pair, piece in zip(pairwise(words), pieces[1:], strict=True):
            if piece.gap.strip():
                marks.setdefault(piece.gap, {})[pair_feature(*pair)] = 1.0
    return replace(
        manifest, spelling=replace(spelling, forms=forms, capitals=capitals, marks=marks)
    )
